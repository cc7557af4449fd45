"""usage: torchrun --nproc-per-node 2 train_transformers.py"""

from transformers import Trainer, TrainingArguments

from tiny import BATCH, examples, language_model, save_results


def main():
    arguments = TrainingArguments(
        output_dir="checkpoints",
        use_cpu=True,
        num_train_epochs=1,
        per_device_train_batch_size=BATCH,
        learning_rate=0.01,
        logging_steps=1,
        report_to="none",
    )
    trainer = Trainer(model=language_model(), args=arguments, train_dataset=examples())
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    save_results(arguments.process_index, losses, trainer.model)


if __name__ == "__main__":
    main()
