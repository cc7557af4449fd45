// Runs a pipeline's gateways and stages, each as a process that cannot outlive the program.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <iostream>
#include <random>
#include <string>
#include <troupe/gateway.hpp>
#include <vector>

#include "checked.hpp"
#include "state.hpp"

/// So that two runs never meet.
inline std::string unique_name(const std::string& stem) {
  std::random_device random;
  return stem + "-" + std::to_string(random()) + "-" + std::to_string(random());
}

/// Stages start in any order. A gateway that fails to start ends the run before this gives up.
inline troupe::Gateway connect_to(const std::string& gateway) {
  return troupe::Gateway::connect(gateway, {.timeout = std::chrono::minutes(1)});
}

/// Only for a process that has one thread. From its construction on, only `wait` heeds signals.
class Stages {
 public:
  Stages() {
    // A gateway that dies is not restarted, so its clients need not wait for it.
    setenv("TROUPE_RECONNECT_TIMEOUT", "0", 1);
    sigemptyset(&awaited_);
    sigaddset(&awaited_, SIGCHLD);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      // nohup has it ignored.
      if (action.sa_handler != SIG_IGN) sigaddset(&awaited_, signal);
    }
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited_, &original_mask_);
  }
  Stages(const Stages&) = delete;
  Stages& operator=(const Stages&) = delete;

  ~Stages() {
    // All stop before any dies, so that none reports the death of another.
    for (const int signal : {SIGSTOP, SIGKILL}) {
      for (const Stage& stage : stages_) kill(stage.process, signal);
    }
    for (const Stage& stage : stages_) waitpid(stage.process, nullptr, 0);
  }

  /// It runs until the stages have finished. A relative `state` in its configuration is a temporary folder.
  void serve(const std::string& name, const std::string& configuration) {
    const auto body = [this, configuration] {
      std::filesystem::current_path(state_.path());
      troupe::GatewayServer::from_text(configuration).wait();
    };
    launch({name, body, 0, true});
  }

  /// If it is killed, it is started again, up to `restarts` times.
  void start(const std::string& name, std::function<void()> body, int restarts = 0) {
    launch({name, std::move(body), restarts, false});
  }

  /// Returns when every stage has. Throws when one fails, or at a signal.
  void wait() {
    while (!std::ranges::all_of(stages_, &Stage::is_gateway)) {
      int signal = 0;
      sigwait(&awaited_, &signal);
      if (signal != SIGCHLD) throw std::runtime_error("stopped by " + describe(signal));
      int status = 0;
      for (pid_t process = 0; (process = waitpid(-1, &status, WNOHANG)) > 0;) on_child_exit(process, status);
    }
  }

 private:
  struct Stage {
    std::string name;
    std::function<void()> body;
    int restarts;
    bool is_gateway;
    pid_t process = 0;
  };

  static std::string describe(int signal) {
    return "signal " + std::to_string(signal) + " (" + strsignal(signal) + ")";
  }
  static void print_diagnostic(const std::string& text) {
    std::cerr << program_invocation_short_name + (": " + text + "\n");
  }

  void launch(Stage stage) {
    const pid_t parent = getpid();
    stage.process = static_cast<pid_t>(checked(fork(), "start " + stage.name));
    if (stage.process != 0) return stages_.push_back(std::move(stage));

    // The parent may have died before the request.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
    prctl(PR_SET_NAME, stage.name.c_str());
    sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
    try {
      stage.body();
      _exit(0);
    } catch (const std::exception& error) {
      print_diagnostic(stage.name + ": " + error.what());
      _exit(1);
    }
  }

  void on_child_exit(pid_t process, int status) {
    const auto found = std::ranges::find(stages_, process, &Stage::process);
    if (found == stages_.end()) return;
    Stage stage = std::move(*found);
    stages_.erase(found);
    if (status == 0) return;
    if (!WIFSIGNALED(status)) throw std::runtime_error(stage.name + " failed");
    const std::string report = stage.name + " was killed by " + describe(WTERMSIG(status));
    if (stage.restarts-- == 0) throw std::runtime_error(report);
    print_diagnostic(report + "; replacing it");
    launch(std::move(stage));
  }

  TemporaryState state_;
  sigset_t awaited_{};
  sigset_t original_mask_{};
  std::vector<Stage> stages_;
};
