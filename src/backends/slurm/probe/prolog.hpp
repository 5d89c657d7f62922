#pragma once

#include <algorithm>
#include <list>
#include <unordered_map>

#include "ebb/io/descriptor.hpp"
#include "ebb/model/observation.hpp"

namespace ebb::slurm {

// The daemon's side of `ebb slurm-prolog`. It keeps a job's prolog waiting until the pool's nodes among the
// job's are up, and their starts have succeeded.
class PrologServer : public std::enable_shared_from_this<PrologServer> {
 public:
  // `ask_for_read` is called when a job has been given a node that is not known to be up.
  static std::shared_ptr<PrologServer> open(std::function<void()> ask_for_read);

  // `began` is when the read began.
  void update(const Observation& observation, Instant began, unsigned slurm_user);
  // Without a recent read, no job is held: Slurm's own timer serves.
  void read_failed();
  // The prologs that wait then ask again.
  void close();

 private:
  enum class Readiness : std::uint8_t { up, not_up, awaited };
  struct Waiter {
    io::Descriptor socket;
    Names nodes;
    Instant since;
  };

  io::Task<> accept_all(std::shared_ptr<PrologServer> self);
  io::Task<> greet(std::shared_ptr<PrologServer> self, io::Descriptor socket);
  [[nodiscard]] bool any_is(const Names& nodes, Readiness least) const;

  std::function<void()> ask_for_read_;
  io::Descriptor listener_;
  std::unordered_map<std::string, Readiness> nodes_;  // the pool's
  std::optional<Instant> read_at_;                    // nothing until a read has ended
  bool closed_ = false;
  unsigned slurm_user_ = 0;
  std::list<Waiter> waiters_;
};

}  // namespace ebb::slurm
