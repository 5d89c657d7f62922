#include "arguments.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"

namespace ebb::dask {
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

// Where the options begin, if these arguments are a Dask worker's own.
std::optional<std::size_t> dask_worker_options(const Names& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto word = arguments[i].substr(arguments[i].rfind('/') + 1);
    if (word == "dask-worker" || word == "distributed.cli.dask_worker") return i + 1;
    if (word == "dask" && i + 1 < arguments.size() && arguments[i + 1] == "worker") return i + 2;
  }
  return std::nullopt;
}

// The part of a shell script, as after `sh -c`, that runs a Dask worker. Nothing if quotes, substitutions or
// redirections make it unclear where that ends.
std::optional<std::string_view> worker_in_script(std::string_view script) {
  const auto at = std::min(script.find("dask worker "), script.find("dask-worker "));
  if (at == std::string_view::npos || script.substr(0, at).find_first_of("'\"#") != std::string_view::npos)
    return std::nullopt;
  const auto command = trim(script.substr(at, script.find_first_of(";&|\n", at) - at));
  return command.find_first_of("'\"`\\#<>(") == std::string_view::npos ? std::optional(command)
                                                                       : std::nullopt;
}

// Dask would work out `auto` and a negative number from the machine's cores, which may not be the worker's.
std::optional<std::int64_t> processes_for(std::string_view asked, std::int64_t cores) {
  if (asked != "auto") {
    const auto number = to_integer(asked);
    return number ? std::optional(std::max<std::int64_t>(1, *number < 0 ? cores + 1 + *number : *number))
                  : number;
  }
  std::int64_t processes = cores <= 4 ? cores : 1;
  while (processes * processes < cores || cores % processes != 0) ++processes;
  return processes;
}

}  // namespace

bool runs_dask_worker(const Names& arguments) {
  return dask_worker_options(arguments) || std::ranges::any_of(arguments, [](const std::string& each) {
           return worker_in_script(each).has_value();
         });
}

Resources size_in_flags(Names arguments) {
  const auto first = dask_worker_options(arguments);
  if (!first) {
    for (const auto& argument : arguments) {
      const auto pieces = words(worker_in_script(argument).value_or(""));
      if (!pieces.empty()) return size_in_flags({pieces.begin(), pieces.end()});
    }
    return {};
  }
  const Options options(arguments, *first);
  const auto count = [&](const char* flag, std::int64_t usual) {
    return std::clamp<std::int64_t>(to_integer(options.get(flag).value_or("")).value_or(usual), usual,
                                    10'000);
  };
  const std::int64_t processes = count("--nworkers", 1);
  Resources size{count("--nthreads", 0) * processes * one_core};
  std::string resources = options.get("--resources").value_or("");
  std::ranges::replace(resources, ',', ' ');
  std::erase(resources, '"');
  for (const auto pair : words(resources)) {
    const auto parts = split(pair, '=');
    if (const auto amount = to_number(parts.back()); amount > 0 && parts.size() == 2)
      size.named[std::string(parts[0])] = *amount * static_cast<double>(processes);
  }
  const std::string memory = options.get("--memory-limit").value_or("");
  try {
    size.memory = std::min(is_digits(memory) ? to_integer(memory).value_or(0) : parse_size(memory),
                           std::int64_t{1} << 48) *
                  processes;
  } catch (const Failure&) {
    size.memory = 0;  // such as `auto`, or a share of the machine's
  }
  return size;
}

Names fit_dask_worker(Names arguments, const std::string& name, const policy::Shape& shape) {
  const auto first = dask_worker_options(arguments);
  if (!first) {
    for (auto& argument : arguments) {
      const auto part = worker_in_script(argument);
      if (!part) continue;
      const auto pieces = split(*part, ' ');
      argument.replace(static_cast<std::size_t>(part->data() - argument.data()), part->size(),
                       join(fit_dask_worker({pieces.begin(), pieces.end()}, name, shape), " "));
    }
    return arguments;
  }
  Options options(arguments, *first);
  const auto cores = std::max<std::int64_t>(1, shape.size.millicores / one_core);
  const auto asked = processes_for(options.get("--nworkers").value_or(""), cores);
  if (asked) options.set("--nworkers", std::to_string(*asked));
  // Both sizes are for each process.
  const auto processes = asked.value_or(1);
  options.set("--name", name);
  options.set("--nthreads", std::to_string(std::max<std::int64_t>(1, cores / processes)));
  if (shape.size.memory > 0) options.set("--memory-limit", std::to_string(shape.size.memory / processes));
  Names resources;
  for (const auto& [resource, amount] : shape.size.named)
    resources.push_back(fmt::format("{}={}", resource, amount / static_cast<double>(processes)));
  if (!resources.empty()) options.set("--resources", join(resources, ","));
  return arguments;
}

}  // namespace ebb::dask
