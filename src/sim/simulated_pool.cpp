#include "ebb/sim/simulated_pool.hpp"

#include <fstream>

#include "ebb/cost/price_text.hpp"
#include "ebb/policy/reader.hpp"
#include "ebb/store/history.hpp"
#include "ebb/store/ledger.hpp"
#include "format.hpp"

namespace ebb::sim {
namespace {

// The daemon's database, which is opened only if the policy leaves something open.
class Memory {
 public:
  explicit Memory(const policy::Policy& policy) : file_(policy.state_dir / store::database_name) {}

  std::optional<Resources> size(const std::string& pool, const std::string& shape) {
    return open() ? store::read_size(*database_, pool, shape) : std::nullopt;
  }
  cost::History prices(const std::string& pool, const std::string& shape) {
    return open() ? store::read_prices(*database_)[{pool, shape}] : cost::History();
  }
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

 private:
  bool open() {
    std::error_code unreadable;
    if (!database_ && (exists(file_, unreadable) || unreadable)) database_ = store::read_database(file_);
    return database_ != nullptr;
  }

  std::filesystem::path file_;
  std::unique_ptr<SQLite::Database> database_;
};

Resources size_of(const policy::Pool& pool, const policy::Shape& shape, Memory& memory) {
  Resources size = shape.size;
  if (shape.gpus > 0) size.named["gpu"] = shape.gpus;
  // The kind of its GPUs is among its features, or in its name, unless the scheduler has told it.
  for (const auto& type : shape.features) size.named["gpu:" + type] = shape.gpus;
  for (const auto type : split(shape.name, '-')) size.named[fmt::format("gpu:{}", type)] = shape.gpus;
  std::erase_if(size.named, [](const auto& entry) { return entry.second == 0; });
  auto stored = size.millicores == 0 || (shape.gpus > 0 && !shape.nodes.empty())
                    ? memory.size(pool.name, shape.name)
                    : std::nullopt;
  if (size.millicores > 0 && stored) size.named.merge(stored->named);
  if (size.millicores > 0) return size;
  if (!stored) {
    throw Failure(
        "the size of shape {} is neither in the policy nor in {}; give it `cores` and `memory`, or let the "
        "daemon learn its size once",
        shape.name, memory.file().string());
  }
  if (size.memory > 0) stored->memory = size.memory;
  return *stored;
}

cost::History prices_of(const policy::Policy& policy, const policy::Pool& pool, const policy::Shape& shape,
                        Memory& memory) {
  cost::History history;
  if (!shape.price_feed || !shape.billed) {
    history.merge({{0, shape.billed ? shape.price.value_or(0) : 0}});
  } else if (const auto& file = shape.price_feed->file) {
    history.merge(cost::read_prices(policy::read_file(*file, cost::max_price_bytes), file->string(),
                                    *shape.price_feed, cost::Calendar(policy.timezone)));
  } else {
    history = memory.prices(pool.name, shape.name);
  }
  if (!history.at(0)) {
    throw Failure(
        "no price of shape {} is known, and a replay runs no command; give it a number, or let the daemon "
        "read its prices once",
        shape.name);
  }
  return history;
}

}  // namespace

SimulatedPool make_simulated_pool(const policy::Policy& policy, const policy::Pool& pool) {
  if (pool.shapes.empty()) throw Failure("pool {} starts no workers", pool.name);
  SimulatedPool simulated{pool, {}, policy.budget, policy.timezone, pool.probe->picks_nodes};
  const auto scaler = std::make_shared<policy::ScalerSettings>();
  scaler->list_every.reset();
  simulated.pool.scalers = {scaler};
  const auto probe = std::make_shared<policy::ProbeSettings>();
  probe->interval = forever;  // the replay says when there is news
  simulated.pool.probe = probe;
  simulated.pool.discovers = false;
  simulated.pool.cleanup.reset();
  simulated.pool.max = pool.max_per_cluster.value_or(pool.max);
  Memory memory(policy);
  for (auto& shape : simulated.pool.shapes) {
    shape.size = size_of(pool, shape, memory);
    simulated.prices.push_back(prices_of(policy, pool, shape, memory));
    if (!shape.nodes.empty()) shape.max = std::min(shape.max, static_cast<int>(shape.nodes.size()));
    shape.price_feed.emplace();  // the replay feeds the whole history
    shape.billed = true;
    shape.nodes.clear();
    shape.version.clear();
    shape.scaler = 0;
  }
  return simulated;
}

bool is_ledger(const std::filesystem::path& file) {
  std::string first_words;
  // Looking into a pipe would use it up.
  if (std::error_code unreadable; is_regular_file(file, unreadable)) {
    first_words.resize(15);
    std::ifstream(file).read(first_words.data(), std::ssize(first_words));
  }
  return first_words == "SQLite format 3";
}

Trace read_ledger(const std::filesystem::path& file, const SimulatedPool& simulated) {
  Trace trace;
  store::read_work(*store::read_database(file), simulated.pool.name, [&](const store::Work& work) {
    const policy::Shape* shape = simulated.pool.find_shape(work.shape);
    if (!work.ended) {
      skip(trace, "had not ended");
    } else if (shape == nullptr) {
      skip(trace, "ran on a shape that the pool no longer has");
    } else {
      const double cores = work.share * static_cast<double>(shape->size.millicores) / one_core;
      add_job({static_cast<double>(work.submitted) / 1000,
               static_cast<double>(*work.ended - work.began) / 1000,
               std::max<double>(work.workers, std::round(cores)),
               0,
               static_cast<double>(work.workers),
               0,
               {},
               static_cast<double>(work.began - work.submitted) / 1000},
              trace);
    }
  });
  return trace;
}

}  // namespace ebb::sim
