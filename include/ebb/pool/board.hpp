#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "ebb/plan/fleet.hpp"

namespace ebb::pool {

// Where the pools of one scheduler tell each other what they start workers for, so that work that several
// could serve is counted once. The pool with the cheapest shape has the first pick.
class Board {
 public:
  // `wake` makes the pool plan again, after a fresh read if its argument is true.
  void post(const plan::Fleet& fleet, const plan::Plan& plan, double lowest_price,
            std::function<void(bool)> wake);
  void withdraw(const std::string& pool);
  // How many copies of the demand the pool must leave to others.
  [[nodiscard]] int left_to_others(const policy::Pool& pool, const Demand& demand, Instant since) const;
  [[nodiscard]] bool has_others(const policy::Pool& pool) const;

 private:
  struct Posting {
    std::string scheduler;
    double price = 0;
    Instant read_at = never;  // never while it can start nothing
    std::unordered_map<std::string, int>
        serving;  // for each demand that it has seen, the copies that it has room for
    std::function<void(bool)> wake;
  };

  std::map<std::string, Posting> postings_;
};

}  // namespace ebb::pool
