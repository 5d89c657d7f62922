#pragma once

#include <optional>

#include "ebb/io/child.hpp"

// Commands that must outlive the daemon run under a keeper: a small process that holds their pipes open and
// keeps their result until a daemon, this one or the next, has taken it. Keepers are found again through
// their environment, so they need no state on disk.
namespace ebb::io {

struct Kept {
  std::string id;
  Environment tags;   // the EBB_ variables that it was started with
  int processes = 1;  // that carry them, the keeper included
};

struct KeepOptions {
  std::filesystem::path log{};     // gets all output
  bool await_descendants = false;  // there is no result while any process that it started lives
};

// These throw Failure.
Task<Kept> start_kept(Command command, KeepOptions options);
// Nothing if the deadline passes first. Throws if the result has been taken, or the keeper killed.
Task<std::optional<Exit>> result_of(Kept kept, Instant deadline);
// Ends the command, all that it started, and the keeper. SIGKILL follows SIGTERM after `patience`.
Task<> end_kept(Kept kept, Duration patience);

// Lets the keeper go, and leaves whatever the command left running alone.
void release_kept(const Kept& kept);
// Whether its keeper lives and has not been released.
bool is_held(const Kept& kept);
// Those with all the given tags.
Task<std::vector<Kept>> find_kept(Environment tags);

// The program's name when it runs as a keeper, and its main function then.
inline constexpr std::string_view keeper_name = "ebb-keeper";
int run_keeper();

}  // namespace ebb::io
