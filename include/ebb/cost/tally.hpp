#pragma once

#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <boost/iterator/indirect_iterator.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "ebb/cost/calendar.hpp"
#include "ebb/cost/history.hpp"
#include "ebb/model/run.hpp"
#include "ebb/model/text.hpp"
#include "ebb/model/worker.hpp"

namespace ebb::cost {

inline constexpr Millis open_ended = std::numeric_limits<Millis>::max();

// One worker as the ledger has it.
struct Life {
  struct Span {
    Millis began;  // it lasts until the next begins
    Phase phase;
  };

  std::string pool;
  std::string shape;
  std::string name;
  std::string space;
  std::string user;  // who pays for all of it, if it is one person's
  Millis ended = open_ended;
  Millis minimum = 0;  // the least time that it is billed for
  bool estimated = false;
  std::vector<Span> spans;
  std::vector<Run> runs;
};

enum class Grouping : std::uint8_t { pool, shape, worker, job, user, account, space, day };

// As the command line spells them.
inline const Names grouping_names{"pool", "shape", "worker", "job", "user", "account", "namespace", "day"};
inline const std::string& name_of(Grouping grouping) {
  return grouping_names.at(static_cast<std::size_t>(grouping));
}
// Throws Failure.
Grouping grouping_named(std::string_view name);

struct Query {
  std::vector<Grouping> by{Grouping::pool};
  Millis since = 0;
  Millis until = open_ended;
  Millis now = 0;
  std::string timezone = "UTC";
  std::map<Grouping, std::string> only{};
  bool spread = false;  // idle and boot time is shared out among the work, in proportion to its cost

  // The parts of a row's key: those of `by`, and then whose a job is.
  [[nodiscard]] std::vector<Grouping> columns() const;
  [[nodiscard]] bool reads(Grouping grouping) const;
};

struct Row {
  std::string key;  // its parts, with a zero byte between them

  Money busy = 0;
  Money idle = 0;
  Money boot = 0;
  double seconds = 0;
  bool final = true;
  bool estimated = false;
  Money unused = 0;  // the part of `idle` that was on workers with jobs

  [[nodiscard]] Money cost() const { return busy + idle + boot; }
  void add(const Row& other);
  [[nodiscard]] std::vector<std::string_view> parts() const { return split(key, '\0'); }
};

// Rows in an order. They stay where they were added up, as there may be a million.
struct Rows {
  std::vector<std::unique_ptr<std::deque<Row>>> storage;
  std::vector<const Row*> order;

  [[nodiscard]] auto begin() const { return boost::make_indirect_iterator(order.begin()); }
  [[nodiscard]] auto end() const { return boost::make_indirect_iterator(order.end()); }
};

// Adds up lives. Every grouping divides the same exact amounts, so all give the same total.
class Tally {
 public:
  explicit Tally(Query query);

  void add(const Life& life, const History& prices);
  void add(Tally&& other);
  // Days in order, and anything else dearest first.
  Rows rows() &&;

 private:
  // With its hash at hand, growing the index does not have to visit a million rows.
  struct Key {
    std::size_t hash;
    std::string_view text;

    bool operator==(const Key&) const = default;
    friend std::size_t hash_value(const Key& key) { return key.hash; }
  };

  void add_slice(const Life& life, const History& prices, Millis from, Millis to, Phase phase);
  Row& row(std::string_view key);
  // Who pays for a slice of a life: a run, or else what the worker was doing.
  struct Charge {
    const Life& life;
    const Run* run;
    Phase phase;
    Millis time;
  };
  [[nodiscard]] std::string_view part_of(const Charge& charge, Grouping grouping) const;
  void book(const Charge& charge, const Row& amount);
  Rows spread() &&;

  Query query_;
  bool by_work_;
  bool by_day_;
  std::vector<Grouping> columns_;  // more than the query's, until the rows have been spread
  std::string key_;
  Calendar calendar_;
  Rows rows_;
  boost::unordered_flat_map<Key, Row*> index_;
  Row* last_ = nullptr;
  std::vector<Millis> edges_;
  std::vector<const Run*> running_;
  std::map<Millis, std::pair<Millis, std::string>> days_;  // by its end, each day's start and name
};

}  // namespace ebb::cost
