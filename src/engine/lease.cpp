#include "lease.hpp"

#include <fmt/core.h>

namespace ebb::engine {
namespace {

constexpr Duration term = 15s;
constexpr Duration challenge_time = term + 3s;  // for calls that the holder has under way
constexpr Duration holder_reads_every = 5s;
constexpr Duration standby_reads_every = 2s;
constexpr Duration shortest_wait = 50ms;
constexpr Duration longest_retry_alone = 30s;
constexpr int tries = 3;
constexpr Duration longest_tries = 3s;
// A new holder waits this many times as long as its claim took, and trusts a read for as many times its age.
constexpr int caution = 4;

std::string_view place_of(std::string_view daemon) { return daemon.substr(daemon.rfind(':') + 1); }

}  // namespace

Lease::Lease(Outbox out, Shared& shared)
    : out_(std::move(out)),
      process_(fmt::format("{}:{}", shared.process, digest(std::to_string(shared.random()), 6))) {
  if (shared.mode == Mode::act) return;
  good_until_ = read_at_ = never;
}

Standing Lease::standing(Instant now) const {
  if (!rival_.empty()) return Standing::standby;
  return now < good_until_ || (is_out_of_reach() && !has_met_another_) ? Standing::acting
                                                                       : Standing::undecided;
}

std::string Lease::rival() const {
  const auto parts = split(rival_, ':');
  return parts.size() < 2 ? excerpt(rival_)
                          : fmt::format("{} (process {})", excerpt(parts[0]), excerpt(parts[1]));
}

Instant Lease::advance() {
  if (read_at_ <= out_.now()) {
    read_at_ = never;
    began_ = out_.now();
    out_.send(effect::ReadLease{});
  }
  return read_at_;
}

void Lease::doubt_failure() {
  if (retry_.failures == 0) return;
  end_failures();
  doubted_at_ = out_.now();
  read_soon();
}

void Lease::end_failures() {
  retry_ = {};
  failing_since_ = never;
  out_of_reach_ = false;
}

void Lease::fail() {
  const Instant now = read_at_ = out_.now();
  challenge_.clear();
  if (began_ < doubted_at_) return;
  read_at_ += retry_.fail(now, shortest_wait, has_met_another_ ? standby_reads_every : longest_retry_alone);
  // One failure may be bad luck.
  failing_since_ = std::min(failing_since_, began_);
  out_of_reach_ = retry_.failures >= tries || (retry_.failures > 1 && now > failing_since_ + longest_tries);
}

void Lease::write(const std::string& holder, const std::string& asker) {
  is_claiming_ = holder == self_;
  out_.send(effect::WriteLease{fmt::format("{} {} {}", holder, asker, out_.next_id())});
}

void Lease::extend(Instant from) {
  const Duration age = from - held_since_.value();
  end_failures();
  good_until_ = from + std::min(term, caution * age);
  read_at_ = from + std::clamp(age, shortest_wait, holder_reads_every);
}

void Lease::follow_read(const event::LeaseRead& read) {
  const Instant now = out_.now();
  if (std::exchange(has_neighbour_, !read.neighbour.empty()) || has_neighbour_) rival_ = read.neighbour;
  if (has_neighbour_) {
    read_at_ = now + standby_reads_every;
    return;
  }
  if (!read.text) {
    fail();
    return;
  }
  if (self_.empty()) self_ = fmt::format("{}:{}", process_, read.place);
  const auto parts = words(*read.text);
  const std::string holder(parts.size() == 3 ? parts[0] : "");
  const bool is_challenged = parts.size() == 3 && parts[1] != "-";
  // Whoever had this place before us has ended, or we would have a neighbour.
  if (!predecessor_) predecessor_ = !read.place.empty() && place_of(holder) == read.place ? holder : "";
  const bool is_predecessor = !holder.empty() && holder == predecessor_;
  has_met_another_ = has_met_another_ || is_challenged;

  if (holder == self_ && held_since_ && !is_challenged) {
    extend(began_);
  } else if (is_predecessor || (holder == self_ && (held_since_ || !has_met_another_)) ||
             (holder.empty() && rival_.empty())) {
    write(self_, "-");
  } else {
    if (!holder.empty() && holder != self_) rival_ = holder;
    has_met_another_ = true;
    held_since_.reset();
    good_until_ = std::min(good_until_, now);
    if (std::exchange(challenge_, *read.text) != *read.text) challenged_at_ = now;
    if (is_challenged && challenge_stage_ == Challenge::none) challenge_stage_ = Challenge::made;
    if (!is_challenged && !holder.empty() && holder != self_ && challenge_stage_ == Challenge::made)
      challenge_stage_ = Challenge::answered;
    if (!is_challenged)
      write(rival_.empty() ? "nobody" : rival_, self_);
    else if (began_ >= challenged_at_ + challenge_time)
      write(self_, "-");
    else
      read_at_ = std::min(now + standby_reads_every, challenged_at_ + challenge_time);
  }
}

void Lease::follow_write(bool succeeded) {
  const Instant now = out_.now();
  if (!succeeded) {
    // It may yet land, after another daemon has taken over.
    if (has_met_another_) held_since_.reset();
    fail();
  } else if (!is_claiming_) {
    end_failures();
    read_at_ = now;
  } else if (held_since_ && now < good_until_) {
    extend(began_);
  } else {
    rival_.clear();
    predecessor_ = "";
    challenge_stage_ = Challenge::none;
    end_failures();
    held_since_ = now;
    read_at_ = now + shortest_wait + caution * (now - began_);
  }
}

}  // namespace ebb::engine
