// Times ZeroMQ for gateway_peers.sh, by the same method as `troupe bench gateway`, and prints messages per
// second. The proxies are linked by TCP on loopback, and the producer and the consumer connect through Unix
// sockets.
// usage: zmq_time BYTES MESSAGES PROXIES
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

constexpr std::size_t cache_line = 64;

void require(bool succeeded, const char* doing) {
  if (succeeded) return;
  std::fprintf(stderr, "zmq_time: cannot %s: %s\n", doing, zmq_strerror(zmq_errno()));
  _exit(1);
}

// The high-water marks keep their default of 1,000.
void* new_socket(int type) {
  static void* const context = zmq_ctx_new();
  return zmq_socket(context, type);
}

void* push_to(const std::string& address) {
  void* socket = new_socket(ZMQ_PUSH);
  require(zmq_connect(socket, address.c_str()) == 0, "connect");
  return socket;
}

std::vector<pid_t> children;

// Forks a child that dies with this process. Returns true in the child.
bool in_new_process() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  require(child != -1, "fork");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  children.push_back(child);
  return child == 0;
}

// Runs `stage` in a new process, on a socket that is bound to `pattern`. Returns the address that the socket
// got.
template <class Stage>
std::string start_listener(const std::string& pattern, Stage stage) {
  char address[256] = {};
  std::size_t size = sizeof address;
  int ends[2];
  require(pipe(ends) == 0, "make a pipe");
  if (in_new_process()) {
    void* socket = new_socket(ZMQ_PULL);
    require(zmq_bind(socket, pattern.c_str()) == 0, "listen");
    require(zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, address, &size) == 0, "read the address");
    require(write(ends[1], address, size) > 0, "report the address");
    stage(socket);
    _exit(0);
  }
  close(ends[1]);
  require(read(ends[0], address, size - 1) > 0, "start a stage");
  close(ends[0]);
  return address;
}

void produce(void* socket, std::size_t bytes, long messages) {
  for (long left = messages + 1; left > 0; --left) {
    zmq_msg_t message;
    require(zmq_msg_init_size(&message, bytes) == 0, "allocate");
    std::fill_n(static_cast<char*>(zmq_msg_data(&message)), bytes, 1);
    require(zmq_msg_send(&message, socket, 0) != -1, "send");
  }
}

void consume(void* socket, std::size_t bytes, long messages) {
  zmq_msg_t message;
  zmq_msg_init(&message);
  const auto receive = [&] {
    require(zmq_msg_recv(&message, socket, 0) != -1, "receive");
    const char* payload = static_cast<const char*>(zmq_msg_data(&message));
    std::size_t sum = 0;
    for (std::size_t at = 0, size = zmq_msg_size(&message); at < size; at += cache_line) sum += payload[at];
    return sum;
  };
  receive();
  const auto start = std::chrono::steady_clock::now();
  std::size_t total = 0;
  for (long left = messages; left > 0; --left) total += receive();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (total != (bytes + cache_line - 1) / cache_line * messages) {
    std::fputs("zmq_time: the wrong bytes arrived\n", stderr);
    _exit(1);
  }
  std::printf("%.0f\n", messages / seconds);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: zmq_time BYTES MESSAGES PROXIES\n", stderr);
    return 2;
  }
  const std::size_t bytes = std::stoul(argv[1]);
  const long messages = std::stol(argv[2]);
  const std::string stem = "ipc://@troupe-zmq-" + std::to_string(getpid());

  // Start with the consumer and work backwards, because each stage needs the address of the next.
  std::string next = start_listener(stem + "-last", [&](void* in) { consume(in, bytes, messages); });
  for (int proxy = std::stoi(argv[3]); proxy > 0; --proxy) {
    next = start_listener(proxy == 1 ? stem + "-first" : "tcp://127.0.0.1:*",
                          [&](void* in) { require(zmq_proxy(in, push_to(next), nullptr) == 0, "forward"); });
  }
  if (in_new_process()) {
    produce(push_to(next), bytes, messages);
    // Stay alive, because ZeroMQ's background thread is still sending the last messages.
    while (true) pause();
  }
  // The consumer is the only child that exits when all goes well, so the first exit decides the result.
  int status = 1;
  std::erase(children, wait(&status));
  for (const pid_t child : children) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
  return status == 0 ? 0 : 1;
}
