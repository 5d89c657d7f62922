#include "ebb/scalers/dask_arguments.hpp"

#include <algorithm>

namespace ebb::scalers {
namespace {

class Options {
 public:
  Options(Names& arguments, std::size_t first) : arguments_(arguments), first_(first) {}

  [[nodiscard]] std::optional<std::string> get(const std::string& flag) const {
    for (auto i = first_; i < arguments_.size(); ++i) {
      if (arguments_[i] == flag && i + 1 < arguments_.size()) return arguments_[i + 1];
      if (arguments_[i].starts_with(flag + "=")) return arguments_[i].substr(flag.size() + 1);
    }
    return std::nullopt;
  }

  void set(const std::string& flag, const std::string& value) {
    bool found = false;
    for (auto i = first_; i < arguments_.size(); ++i) {
      if (arguments_[i] == flag && i + 1 < arguments_.size()) {
        arguments_[++i] = value;
        found = true;
      } else if (arguments_[i].starts_with(flag + "=")) {
        arguments_[i].replace(flag.size() + 1, std::string::npos, value);
        found = true;
      }
    }
    if (!found)
      arguments_.insert(
          std::ranges::find(arguments_.begin() + static_cast<std::ptrdiff_t>(first_), arguments_.end(), "--"),
          {flag, value});
  }

 private:
  Names& arguments_;
  std::size_t first_;
};

}  // namespace

std::optional<std::size_t> dask_worker_options(const Names& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto word = arguments[i].substr(arguments[i].rfind('/') + 1);
    if (word == "dask-worker" || word == "distributed.cli.dask_worker") return i + 1;
    if (word == "dask" && i + 1 < arguments.size() && arguments[i + 1] == "worker") return i + 2;
  }
  return std::nullopt;
}

Names fit_dask_worker(Names arguments, const std::string& name, const policy::Shape& shape) {
  const auto first = dask_worker_options(arguments);
  if (!first) return arguments;
  Options options(arguments, *first);
  // Both sizes are for each process.
  const auto processes =
      std::max<std::int64_t>(1, to_integer(options.get("--nworkers").value_or("1")).value_or(1));
  options.set("--name", name);
  options.set("--nthreads",
              std::to_string(std::max<std::int64_t>(1, shape.size.millicores / one_core / processes)));
  if (shape.size.memory > 0) options.set("--memory-limit", std::to_string(shape.size.memory / processes));
  return arguments;
}

}  // namespace ebb::scalers
