#pragma once

#include <list>
#include <unordered_map>

#include "ebb/model/naming.hpp"
#include "polling.hpp"
#include "roster.hpp"
#include "shared.hpp"
#include "usage_clock.hpp"

namespace ebb::engine {

// What became of the latest read or list.
enum class Sight : std::uint8_t { untried, known, failed };

// A scaler's settings, and how well its workers can be seen. It outlasts the policy while it has any.
struct Provider {
  ScalerPolicy settings;
  Sight sight = settings->list_every ? Sight::untried : Sight::known;
  ListSchedule lists{};
  Fault fault{"list_failed"};
  Names rivals{};  // listed workers of a pool like ours under another owner
  std::map<std::string, Instant>
      unclaimed{};  // since when it has listed each that another scaler should have
  bool needs_protection = false;
  int workers = 0;
};

// A worker that its scaler has called gone, and that lists or reads may still show.
struct Departed {
  Instant at;
  std::string shape;
  ScalerPolicy scaler;
};

// The facts about one pool. Reads, lists and answers each change them in a file of their own.
struct Fleet {
  Fleet(Shared& common, PoolPolicy first, const Memory& memory);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;

  Shared& shared;
  Outbox out;
  Naming naming;
  PoolPolicy policy;
  std::list<Provider> providers;
  std::vector<Provider*> present_providers;  // by index in the policy
  Roster roster;
  std::map<std::string, int, std::less<>> living;  // how many workers have each price name
  std::map<std::string, Departed, std::less<>> departed;

  Sight sight = Sight::untried;
  std::optional<Instant> read_at;                               // the end of the latest read that succeeded
  Observation observation;                                      // of that read
  std::unordered_map<std::string_view, const Member*> members;  // those that were no worker of ours
  std::vector<const Member*> others;                            // and still are not, nor may be
  std::map<std::string, Instant, std::less<>> strangers;        // members that could be ours, and since when
  Instant stranger_working_since = long_ago;  // when the newest came that has work, and a name not ours
  bool cluster_is_gone = false;  // or no longer matches its entry, so that its workers may end unasked
  UsageClock usage;
  plan::Experience experience;
  std::map<std::string, forecast::Forecast, std::less<>> forecasts;  // by shape

  [[nodiscard]] bool blind() const { return sight != Sight::known; }
  [[nodiscard]] bool picks_nodes() const { return policy->probe->picks_nodes; }
  [[nodiscard]] bool is_present(const Provider* provider) const {
    return std::ranges::count(present_providers, provider) > 0;
  }
  [[nodiscard]] const Member* find_member(std::string_view name) const;
  // Empty unless it is a node of one of the pool's shapes.
  [[nodiscard]] std::string_view shape_of_node(const Member* member) const;
  // Null if the pool has no scaler.
  [[nodiscard]] Provider* provider_of(const policy::Shape& shape) const;

  void set_policy(PoolPolicy next);
  void forget_what_was_seen();
  // One that can stop the workers of those settings; at best the shape's own.
  Provider& provider_for(const ScalerPolicy& settings, const policy::Shape& shape);
  static void set_provider(Worker& worker, Provider& provider);
  void note_prices(const Tariff& tariff) const;
  // Brings the tariff of a shape that is `priced_as` another up to date, and returns its name.
  std::string price_resized(const policy::Shape& shape) const;
  void set_tariff(Worker& worker, const Tariff& tariff);

  Worker& add(const std::string& name, std::string_view shape, Provider& provider, Origin origin);
  // `version` is that of its shape, unless it is known.
  Worker& adopt(const std::string& name, std::string_view shape, Provider& provider, State state,
                bool started_by_us, const std::optional<std::string>& version = {});
  void move(Worker& worker, Move move);
  // Of one that was adopted after its scaler had called it gone.
  void stop_again(Worker& worker) const;
  // Makes the worker go as soon as its work allows, unless it already does.
  void dismiss(Worker& worker, plan::Reason reason) const;
  // Ends its life in the ledger. One that ends as it was asked for has never begun.
  void close_life(const Worker& worker, Instant at, bool estimated) const;
  void remove(Worker& worker);

  void save(const Worker& worker, bool estimated = false) const { save(worker, out.now(), estimated); }
  void save(const Worker& worker, Instant at, bool estimated) const;
  void tell(Level level, std::string event, const Worker& worker, std::string message,
            Duration boot = 0s) const;
};

// inventory_reads.cpp
void follow_read(Fleet& fleet, Observation observation);

// inventory_lists.cpp
// The workers that the provider's next list should have.
Names expected_from(const Fleet& fleet, const Provider& provider);
// Returns why the list cannot be believed, having changed nothing, if it cannot.
std::optional<std::string> follow_list(Fleet& fleet, Provider& provider, const std::vector<Listed>& listing);
// What the latest read makes of a list's omission.
void judge_omission(Fleet& fleet, Worker& worker);

// failures.cpp
void fail_start(Fleet& fleet, Worker& worker, const std::string& why,
                StartResult::Outcome outcome = StartResult::Outcome::failed);
void blame(Fleet& fleet, const Worker& worker, const std::string& what, StartResult::Outcome outcome);
void lose(Fleet& fleet, Worker& worker, Presence::Level level, const std::string& why,
          bool by_own_fault = false);
void follow_wishes(Fleet& fleet, Duration blind);

}  // namespace ebb::engine
