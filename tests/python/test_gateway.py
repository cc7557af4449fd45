"""Queues, on a gateway that the package's own program runs."""

import asyncio
import json
import subprocess

import numpy as np
import pytest

import troupe
from support import PROGRAM, fails


@pytest.fixture
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    queues = [{"name": "in"}, {"name": "out"}]
    settings = {
        "name": str(folder).replace("/", "-"),
        "queues": queues,
        "routes": [{"from": "in", "to": "out"}],
    }
    (folder / "gateway.json").write_text(json.dumps(settings))
    with subprocess.Popen([PROGRAM, "gateway", folder / "gateway.json"]) as server:
        try:
            yield troupe.Gateway.connect(settings["name"], timeout=60)
        finally:
            server.kill()


def test_a_loan_is_filled_and_read_where_it_lies(gateway):
    with gateway.producer("in") as producer, gateway.consumer("out") as consumer:
        loan = producer.loan(64, header=b"head").result()
        written = np.frombuffer(loan, np.float32)
        written[:] = np.arange(16)
        loan.truncate(16)
        producer.send(loan, transaction=9, label=4).result()
        message = consumer.receive().result()
        facts = (
            len(message),
            message.header,
            message.transaction,
            message.label,
            message.deliveries,
            message.late,
        )
        assert facts == (16, b"head", 9, 4, 1, False)

        read = np.frombuffer(message, np.float32)
        assert (read.tolist(), read.flags.writeable) == ([0, 1, 2, 3], False)
        written[0] = 7
        assert read[0] == 7, "the payload was copied on its way"
        with pytest.raises(BufferError, match="view of the message"):
            message.ack()
        del read
        message.ack()
        assert (bytes(message), producer.flush().result().acknowledged) == (b"", 1)
        with fails("invalid_argument", "the loan is empty"):
            producer.send(loan)


def test_a_dropped_message_comes_again_and_a_rejected_one_is_counted(gateway):
    with gateway.producer("in") as producer, gateway.consumer("out") as consumer:
        producer.send(np.arange(3, dtype="B"), header=b"h").result()
        assert consumer.receive().result().deliveries == 1
        [again] = consumer.receive_batch().result()
        assert (bytes(again), again.header, again.deliveries) == (b"\0\1\2", b"h", 2)
        again.reject()
        fates = producer.flush().result()
        assert (fates.acknowledged, fates.dead_lettered, fates.dropped) == (0, 1, 0)


def test_a_stream_in_asyncio(gateway):
    async def produce(producer):
        for number in range(200):
            await producer.send(b"%d" % number)
        await producer.end()
        return (await producer.flush()).acknowledged

    async def consume(consumer):
        numbers = []
        while not (message := await consumer.receive()).end_of_stream:
            numbers.append(int(bytes(message)))
            message.ack()
        return numbers

    async def both():
        consumer = gateway.consumer("out", prefetch=1)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(consumer.receive(), 0.05)
        return await asyncio.gather(produce(gateway.producer("in", pool_bytes=1 << 20)), consume(consumer))

    assert asyncio.run(both()) == [200, list(range(200))]


def test_a_gateway_is_changed_and_described(gateway):
    with pytest.raises(troupe.Error, match="extra"):
        gateway.consumer("extra")
    gateway.change(json.dumps({"add": {"queues": [{"name": "extra"}]}}))
    assert "extra" in [queue["name"] for queue in json.loads(gateway.configuration())["queues"]]
    assert "extra" in str(json.loads(gateway.status()))
    with fails("timeout", "."):
        gateway.consumer("extra").receive(timeout=0.05).result()
