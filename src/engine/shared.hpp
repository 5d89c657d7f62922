#pragma once

#include <random>

#include "ebb/model/fault.hpp"
#include "ebb/model/overloaded.hpp"
#include "prices.hpp"
#include "quotas.hpp"

namespace ebb::engine {

// What all pools have in common.
struct Shared {
  Mode mode;
  std::string process;
  std::mt19937_64 random;
  PriceList prices;
  Quotas quotas{};
  std::string owner{};
  std::map<std::pair<std::string, std::string>, Duration> boots{};  // as lately seen, by entry and shape
  bool can_record = true;  // no worker starts unless the intent can be stored first
  std::uint64_t last_number = 0;

  // Of the event that is being handled.
  Moment now{};
  Effects effects{};
};

// Where the effects of one pool or entry go.
class Outbox {
 public:
  Outbox(Shared& shared, std::string pool) : shared_(&shared), pool_(std::move(pool)) {}

  [[nodiscard]] Instant now() const { return shared_->now.instant; }
  [[nodiscard]] Mode mode() const { return shared_->mode; }
  // Whether anyone keeps the journal and the store.
  [[nodiscard]] bool is_heard() const { return mode() != Mode::replay; }
  [[nodiscard]] CallId next_id() const { return ++shared_->last_number; }

  template <class What>
  void send_for(const std::string& pool, What what) const {
    shared_->effects.push_back({pool, std::move(what)});
  }
  template <class What>
  void send(What what) const {
    send_for(pool_, std::move(what));
  }
  template <class What>
  void note(What what) const {
    if (is_heard()) send(std::move(what));
  }
  void log(Level level, std::string event, std::string message) const {
    note(effect::Log{{level, std::move(event), std::move(message)}});
  }
  void raise(Fault& fault, const std::string& message, Duration patience = 0s) const {
    if (auto line = fault.raise(message, now(), patience)) note(effect::Log{std::move(*line)});
  }
  void clear(Fault& fault, std::string_view message) const {
    if (auto line = fault.clear(message, now())) note(effect::Log{std::move(*line)});
  }
  void save(WorkerChange change) const {
    Effects& effects = shared_->effects;
    if (effects.empty() || effects.back().pool != pool_ ||
        !std::holds_alternative<effect::SaveWorkers>(effects.back().what))
      send(effect::SaveWorkers{});
    std::get<effect::SaveWorkers>(effects.back().what).changes.push_back(std::move(change));
  }

 private:
  Shared* shared_;
  std::string pool_;
};

}  // namespace ebb::engine
