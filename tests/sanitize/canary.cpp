// usage: sanitizer_canary overrun|overflow|race
// Makes that mistake in a child whose status nobody reads, as a killed rank's is not. run.sh must still
// notice.
#include <sys/wait.h>
#include <unistd.h>

#include <limits>
#include <memory>
#include <string_view>
#include <thread>

int main(int count, char** arguments) {
  if (count != 2) return 2;
  if (fork() > 0) return wait(nullptr) < 0 ? 1 : 0;
  const std::string_view mistake = arguments[1];
  const auto number = std::make_unique<int>(std::numeric_limits<int>::max());
  if (mistake == "overrun") number.get()[1] = 0;
  if (mistake == "overflow") *number += count;
  if (mistake == "race") {
    const std::jthread other([&] { *number = 1; });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    *number = 2;
  }
  _exit(0);
}
