#pragma once

#include "shared.hpp"

namespace ebb::engine {

enum class Standing : std::uint8_t { undecided, acting, standby };

// Lets one daemon at a time act on an entry, through a text that all can read and write: "HOLDER ASKER
// COUNT".
//
// A holder only reads, and each read that shows it unchallenged is good for a term. Another daemon writes
// itself in as the asker. If the holder does not wipe that out within a term, the asker writes itself in as
// the holder. No clocks are compared. Two writes may cross, so a new holder waits before it reads the text
// back, and at first trusts each read only briefly: it has noticed a slower rival before that has finished
// waiting.
//
// Where the text cannot be reached, a daemon that has never met another goes on alone.
class Lease {
 public:
  Lease(Outbox out, Shared& shared);

  // Asks for a read if one is due, and returns when the next is.
  Instant advance();
  void follow_read(const event::LeaseRead& read);
  void follow_write(bool succeeded);
  void read_soon() {
    if (read_at_ != never) read_at_ = out_.now();
  }
  // The scheduler is back, and with it perhaps the text.
  void doubt_failure();
  // On an admin's word.
  void forget_rivals() { has_met_another_ = false; }

  [[nodiscard]] Standing standing(Instant now) const;
  [[nodiscard]] bool is_due() const { return read_at_ <= out_.now(); }
  // Of the last time that it was good.
  [[nodiscard]] Instant end() const { return good_until_; }
  // Whether it has run out only because the text cannot be reached.
  [[nodiscard]] bool is_out_of_reach() const { return out_of_reach_; }
  // A lease may name a daemon that has long ended, to which no worker can be left.
  [[nodiscard]] bool has_live_rival() const {
    return has_neighbour_ || challenge_stage_ == Challenge::answered;
  }
  // "head (process 4711)", or empty.
  [[nodiscard]] std::string rival() const;

 private:
  enum class Challenge : std::uint8_t { none, made, answered };

  void write(const std::string& holder, const std::string& asker);
  void extend(Instant from);
  void fail();
  void end_failures();

  Outbox out_;
  std::string process_;  // with a random number, as process ids are used again
  std::string self_;     // and its place, once that is known
  std::string rival_;
  bool has_neighbour_ = false;
  bool has_met_another_ = false;
  std::optional<std::string> predecessor_;  // from the first read until our claim; empty if there is none

  std::optional<Instant> held_since_;  // when our claim was written
  Instant good_until_ = long_ago;
  std::string challenge_;  // the text, while it has an asker
  Instant challenged_at_ = never;
  Challenge challenge_stage_ = Challenge::none;

  Instant read_at_ = long_ago;  // never while a read or write is under way
  Instant began_ = long_ago;    // of that read
  Instant doubted_at_ = long_ago;
  bool is_claiming_ = false;  // with that write
  Backoff retry_;
  Instant failing_since_ = never;
  bool out_of_reach_ = false;
};

}  // namespace ebb::engine
