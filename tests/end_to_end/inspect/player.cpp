// A rank that the shell tests control through its arguments. Each argument is an action, written NAME or
// NAME:VALUE. If an action fails after the rank has joined, the program prints the error and continues with
// the next.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <thread>
#include <troupe/troupe.hpp>
#include <utility>

namespace {

using Text = const std::string&;
using troupe::Communicator;

void require(bool held, const char* doing) {
  if (!held) throw std::system_error(errno, std::generic_category(), doing);
}

// Returns a socket that `attach` has bound or connected to this abstract name.
int open_socket(Text name, int (*attach)(int, const sockaddr*, socklen_t)) {
  const int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length = offsetof(sockaddr_un, sun_path) + 1 + name.copy(&address.sun_path[1], 107);
  require(attach(socket, reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(length)) == 0,
          "open a socket");
  return socket;
}

void print_answer(Text name) {
  const int socket = open_socket(name, connect);
  for (char next = 0; read(socket, &next, 1) == 1;) std::cout << next;
}

void await_file(Text path, bool exists) {
  while (std::filesystem::exists(path) != exists) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

void run_actions(const std::vector<std::string>& words) {
  std::vector<float> values(16);
  std::vector<Communicator> groups;
  troupe::Window<float> window;
  std::vector<troupe::Future<troupe::Received>> receives;
  // Calls go to the communicator that was made last.
  const auto group = [&]() -> Communicator& { return groups.back(); };
  const auto sum = [&](Text times) {
    for (int call = 0; call < std::stoi(times); ++call)
      group().all_reduce(values, values, troupe::ReduceOp::sum).get();
  };
  const std::map<std::string, std::function<void(Text)>> actions{
      {"join", [&](Text) { groups.push_back(Communicator::from_env()); }},
      {"threads",
       [&](Text size) {
         for (Communicator& rank : Communicator::in_process(std::stoi(size)))
           groups.push_back(std::move(rank));
       }},
      {"split", [&](Text color) { groups.push_back(group().split(std::stoi(color), 0).get()); }},
      {"shrink", [&](Text) { groups.push_back(group().shrink().get()); }},
      {"drop", [&](Text) { groups.pop_back(); }},
      {"close", [&](Text) { group().close(); }},
      {"abort", [&](Text) { group().abort(); }},
      {"count", [&](Text count) { values.resize(std::stoul(count)); }},
      {"sum", sum},
      {"barrier", [&](Text) { group().barrier().get(); }},
      {"broadcast", [&](Text root) { group().broadcast(values, std::stoi(root)).get(); }},
      {"send", [&](Text peer) { group().send(values, std::stoi(peer), 7).get(); }},
      {"recv", [&](Text peer) { group().recv(values, std::stoi(peer), 7).get(); }},
      {"probe", [&](Text peer) { group().probe(std::stoi(peer), troupe::any_tag).get(); }},
      {"match", [&](Text peer) { group().matched_probe(std::stoi(peer), 7).get(); }},
      {"take", [&](Text peer) { group().recv(values, std::stoi(peer), troupe::any_tag).get(); }},
      {"grow", [&](Text root) { groups.push_back(group().grow(1, {.root = root}).get()); }},
      {"listen", [&](Text peer) { receives.push_back(group().recv(values, std::stoi(peer), 8)); }},
      {"finish",
       [&](Text) {
         for (auto& receive : std::exchange(receives, {})) receive.get();
       }},
      {"notify", [&](Text peer) { group().send(values, std::stoi(peer), 8).get(); }},
      // Sends messages to this rank itself until the file exists.
      {"work",
       [&](Text path) {
         for (std::vector<float> copy(values.size()); !std::filesystem::exists(path);) {
           group().send(values, group().rank(), 9).get();
           group().recv(copy, group().rank(), 9).get();
           std::this_thread::sleep_for(std::chrono::milliseconds(20));
         }
       }},
      {"swap", [&](Text) { std::swap(groups.front(), groups.back()); }},
      {"allocate", [&](Text) { window = group().allocate<float>(16).get(); }},
      {"wait", [&](Text peer) { group().channel(window, std::stoi(peer)).get().wait(3).get(); }},
      {"touch", [](Text path) { std::ofstream{path}.flush(); }},
      {"await", [](Text path) { await_file(path, true); }},
      // The child exits when the file is removed.
      {"fork",
       [](Text path) {
         if (fork() != 0) return;
         await_file(path, false);
         _exit(0);
       }},
      {"user", [](Text id) { require(setuid(std::stoi(id)) == 0, "change user"); }},
      {"ask", print_answer},
      {"pose", [](Text name) { require(listen(open_socket(name, bind), 8) == 0, "listen"); }},
  };
  for (const std::string& word : words) {
    const std::size_t colon = word.find(':');
    try {
      actions.at(word.substr(0, colon))(colon == std::string::npos ? "" : word.substr(colon + 1));
    } catch (const troupe::Error& error) {
      std::cout << error.what() << '\n' << std::flush;
      if (groups.empty()) throw;
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    run_actions({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
