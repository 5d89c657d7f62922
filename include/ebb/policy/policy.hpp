#pragma once

#include <bitset>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ebb/model/action.hpp"
#include "ebb/model/money.hpp"
#include "ebb/model/payer.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/model/time.hpp"

namespace ebb::policy {

struct Shape;
struct ScalerSettings;

// The `probe` section. Each type of probe extends it with its own keys.
struct ProbeSettings {
  virtual ~ProbeSettings() = default;

  std::string identity;        // which scheduler this is
  std::string cluster;         // whose nodes the pool pays for, as ScalerSettings::runs_on names it
  std::string sample_address;  // for a check, like those that workers dial
  Duration interval = 100ms;
  std::optional<Duration> give_up_after;
  bool reports_usage = false;
  bool picks_nodes = false;  // it knows its workers while they are off, and says which are to start
  std::shared_ptr<const ScalerSettings> own_scaler;  // where the scheduler starts workers itself
};

// A `scaler` section. Each type of scaler extends it with its own keys.
struct ScalerSettings {
  virtual ~ScalerSettings() = default;
  // Workers made from another version of their shape are replaced.
  [[nodiscard]] virtual std::string version(const Shape& /*shape*/) const { return {}; }

  std::string identity;                      // a scaler of the same identity can stop this one's workers
  std::string definition;                    // the section's text
  std::optional<Duration> list_every = 30s;  // nothing if it cannot list
  bool list_is_exact = false;                // a worker that it has listed and now leaves out has ended
  int at_once = 64;                          // the most calls that run together
  std::string runs_on;  // the cluster whose nodes its workers take, if they are no machines of their own
  bool lists_past_workers = false;  // one that it lists as ended has left nothing to clear away
  bool knows_sizes = false;         // so its shapes need give none
  bool checks_readiness = false;  // a machine may join before its start has succeeded, and must not work then
  bool stops_at_once = false;     // its stop reaches a worker sooner than a new client could
};

struct ScaleUp {
  Duration grace = 0s;
  Duration boot_timeout = 10min;
  Duration retry = 30s;
  std::optional<int> per_minute;
  Duration spacing{};
};

struct ScaleDown {
  Duration grace = 5min;              // with `auto`, only for how long a dear spare may stay
  std::optional<double> wait_weight;  // set for `grace: auto`
  std::optional<Duration> drained = 1h;
  Duration spacing{};
};

struct PriceFeed {
  std::optional<std::filesystem::path> file;
  Names command;
  Duration every = 5min;
  // These pick from AWS's spot prices.
  std::string instance_type;
  std::string zone;
  std::string product;
};

struct Spend {
  std::optional<double> per_hour;
  std::optional<double> per_day;
  std::optional<double> per_month;
};

struct Budget : Spend {
  std::map<Payer, Spend> payers{};  // the name "*" stands for each of the others

  // Null if there is no limit.
  [[nodiscard]] const Spend* of(const Payer& payer) const;
};

struct Shape {
  std::string name;
  int line = 0;
  Names nodes;
  Resources size;  // zero where the policy is silent
  int gpus = 0;
  Names features;
  std::optional<Price> price;
  std::optional<PriceFeed> price_feed;
  // Where a cluster has asked for a size of its own: the entry's shape whose price, times the factor, it
  // costs.
  std::string priced_as;
  double price_factor = 1;
  Duration min_billed{};
  double watts = 0;    // of an idle machine
  bool billed = true;  // not if its workers run on machines that another pool pays for
  int max = unbounded;
  ScaleUp scale_up;
  ScaleDown scale_down;
  std::size_t scaler = 0;  // index into Pool::scalers
  std::string version;

  [[nodiscard]] bool lacks_size() const {
    return nodes.empty() && (size.millicores == 0 || size.memory == 0);
  }
};

// How long a cluster may stay in each state before it is deleted; nothing for ever.
struct Cleanup {
  std::optional<Duration> idle;
  std::optional<Duration> connected;
  std::optional<Duration> holding;
  std::optional<Duration> stuck;
  bool connected_follows_idle = true;
  Names command;

  void set_idle(std::optional<Duration> limit);
};

// The most that the owner of a discovered cluster may ask for.
struct Allowance {
  std::optional<int> min;
  std::optional<int> max;
  std::optional<std::int64_t> millicores;
  std::optional<std::int64_t> memory;
  std::optional<int> gpus;
  std::optional<Duration> cleanup_idle;
};

// Other limits for some hours of the week.
struct Window {
  std::bitset<7> days;  // on which it begins, from Monday
  std::chrono::minutes from{};
  std::chrono::minutes to{};  // on the next day, unless it is after `from`
  std::string timezone;
  std::optional<int> min;
  std::optional<int> max;
  std::optional<int> spare;

  bool operator==(const Window&) const = default;
};

struct Pool {
  std::string name;
  int line = 1;
  std::string definition;      // the pool's section as YAML
  std::filesystem::path file;  // where that was written
  std::shared_ptr<const ProbeSettings> probe;
  std::vector<std::shared_ptr<const ScalerSettings>> scalers;
  int min = 0;
  int max = 0;
  int spare = 0;
  int min_while_connected = 0;
  std::vector<Window> schedule;
  std::optional<Duration> max_age;
  bool looks_ahead = true;
  std::optional<Budget> budget;
  std::optional<Cleanup> cleanup;
  bool removed = false;    // from the policy, and read again from the store
  bool discovers = false;  // it stands for a pool for each cluster found
  std::optional<int> max_per_cluster;
  Allowance allow;
  std::map<std::string, double> weights;  // of clusters' shares, by namespace
  Submitter submitter;                    // of all work in a discovered pool
  int surge = 0;                          // how far it may exceed `max` so that results can move
  std::vector<Shape> shapes;
  Shape defaults;  // what shapes inherit, and what stands in for a shape that was removed

  [[nodiscard]] const Shape* find_shape(std::string_view shape) const;
  [[nodiscard]] const Shape& shape_or_defaults(std::string_view shape) const;
  // Whether the shape leaves some of its size to its scaler.
  [[nodiscard]] bool asks_for_size(const Shape& shape) const {
    return shape.lacks_size() && shape.scaler < scalers.size() && scalers[shape.scaler] &&
           scalers[shape.scaler]->knows_sizes;
  }
};

// Where to listen.
struct Endpoint {
  std::string host;
  std::uint16_t port = 0;

  bool operator==(const Endpoint&) const = default;
};

// Where news for the admin goes.
struct Notify {
  std::string url;
  std::optional<std::filesystem::path> url_file;
  Names command;
  std::filesystem::path directory;  // in which that runs
  Duration fault_after = 1min;
  Duration starved_after = 30min;
  Duration spacing = 1min;
};

struct Policy {
  std::optional<std::string> name;
  std::filesystem::path state_dir = "/var/lib/ebb";
  int name_line = 1;
  int state_dir_line = 1;
  std::optional<Endpoint> metrics;
  std::optional<Notify> notify;
  Level log_level = Level::info;
  std::string timezone = "UTC";
  std::optional<Budget> budget;
  std::vector<std::shared_ptr<const Pool>> pools;
  std::optional<int> bare_pools_line;  // where nothing follows `pools:`, as in a file that was cut off

  // Whether any budget is for accounts, users or namespaces.
  [[nodiscard]] bool limits_payers() const;
};

}  // namespace ebb::policy
