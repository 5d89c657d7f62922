#pragma once

#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <boost/iterator/indirect_iterator.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "ebb/cost/calendar.hpp"
#include "ebb/cost/history.hpp"
#include "ebb/model/run.hpp"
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
  Millis ended = open_ended;
  Millis minimum = 0;  // the least time that it is billed for
  bool estimated = false;
  std::vector<Span> spans;
  std::vector<Run> runs;
};

enum class Grouping : std::uint8_t { pool, shape, worker, job, user, account, space, day };

struct Query {
  Grouping by = Grouping::pool;
  Millis since = 0;
  Millis until = open_ended;
  Millis now = 0;
  std::string timezone = "UTC";
};

struct Row {
  std::string key;
  Money busy = 0;
  Money idle = 0;
  Money boot = 0;
  double seconds = 0;
  bool final = true;
  bool estimated = false;

  [[nodiscard]] Money cost() const { return busy + idle + boot; }
  void add(const Row& other);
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
  explicit Tally(Query query) : query_(std::move(query)), calendar_(query_.timezone) {
    rows_.storage.push_back(std::make_unique<std::deque<Row>>());
  }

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
  Row& row_of(const Life& life, Millis time);
  Row& row_of(const Run& run);

  Query query_;
  Calendar calendar_;
  Rows rows_;
  boost::unordered_flat_map<Key, Row*> index_;
  Row* last_ = nullptr;
  std::vector<Millis> edges_;
  std::vector<const Run*> running_;
  std::map<Millis, std::pair<Millis, std::string>> days_;  // by its end, each day's start and name
};

}  // namespace ebb::cost
