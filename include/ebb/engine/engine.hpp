#pragma once

#include "ebb/engine/events.hpp"
#include "ebb/engine/report.hpp"

namespace ebb::engine {

enum class Mode : std::uint8_t {
  act,
  dry_run,  // plans are only logged
  replay,   // nothing is logged or stored, no other daemon exists, and planning takes no time
};

// By entry, and then by shape or tariff.
using Prices = std::map<std::string, std::map<std::string, std::shared_ptr<const cost::History>, std::less<>>,
                        std::less<>>;

struct Settings {
  Mode mode = Mode::act;
  std::string process{};  // how other daemons name this one: "head:4711"
  std::uint64_t seed = 1;
  Prices prices{};
};

struct Spending : Spent {
  double per_hour = 0;
};

class Entry;
struct Shared;

// Makes every decision, for all pools. It does no I/O and reads no clock.
class Engine {
 public:
  explicit Engine(Settings settings);
  ~Engine();

  Effects handle(Event event, Moment now);

  // Questions change nothing. A name is that of an entry, or of a pool that one has discovered.
  [[nodiscard]] Names entries() const;
  [[nodiscard]] Names pools_of(std::string_view name) const;
  // Null if there is none.
  [[nodiscard]] const policy::Pool* policy_of(std::string_view name) const;
  [[nodiscard]] Report report(std::string_view name, Detail detail, Moment now) const;
  [[nodiscard]] Activity activity(std::string_view pool) const;
  [[nodiscard]] bool has_worker(std::string_view pool, std::string_view worker) const;
  [[nodiscard]] bool remembers_node(std::string_view pool, std::string_view node) const;
  // Whether this daemon may change anything for the entry.
  [[nodiscard]] bool acts_on(std::string_view name, Instant now) const;
  // An empty name stands for everything.
  [[nodiscard]] Spending spending(std::string_view name, Instant now) const;
  [[nodiscard]] plan::Quotas budgets(std::string_view name, Moment now) const;
  [[nodiscard]] plan::Quotas payer_budgets(std::string_view name, Moment now) const;
  [[nodiscard]] std::shared_ptr<const cost::History> prices(std::string_view entry,
                                                            std::string_view shape) const;

 private:
  void handle_for_all(Event& event);
  void configure(event::Configure& policy);
  void share_soon();
  void plan_all();
  [[nodiscard]] const Entry& entry(std::string_view name) const;

  std::unique_ptr<Shared> shared_;
  std::map<std::string, std::unique_ptr<Entry>, std::less<>> entries_;
  Instant shared_at_ = long_ago;  // when the pools last heard of each other's shares
  bool will_share_ = false;
};

}  // namespace ebb::engine
