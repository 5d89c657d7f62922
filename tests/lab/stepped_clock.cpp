// Preloaded, it puts the wall clock ahead by the seconds that the link $CLOCK_STEP names. libfaketime would
// also move the event loop's timers.
#include <array>
#include <cstdlib>
#include <ctime>

#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const auto result = ::syscall(SYS_clock_gettime, clock, time);
  std::array<char, 32> step{};
  if (clock == CLOCK_REALTIME && ::readlink(std::getenv("CLOCK_STEP"), step.data(), step.size() - 1) > 0)
    time->tv_sec += std::strtol(step.data(), nullptr, 10);
  return static_cast<int>(result);
}
