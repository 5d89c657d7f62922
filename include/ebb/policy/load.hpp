#pragma once

#include <functional>
#include <map>
#include <stdexcept>

#include "ebb/policy/policy.hpp"
#include "ebb/policy/reader.hpp"

namespace ebb::policy {

// The readers of the types of probe and scaler, by name. Each validates its own section: a probe's against
// the pool, whose shapes are read by then, and a scaler's against the shapes that it will start.
struct Schema {
  using ProbeReader = std::function<std::shared_ptr<ProbeSettings>(Section&, const Pool&)>;
  using ScalerReader =
      std::function<std::shared_ptr<ScalerSettings>(Section&, const Pool&, const std::vector<Shape>&)>;

  std::map<std::string, ProbeReader> probes;
  std::map<std::string, ScalerReader> scalers;
};

// Its message has one line, FILE:LINE: message, for each problem.
class BadPolicy : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  explicit BadPolicy(std::vector<Problem> problems);
};

// These throw BadPolicy.
Policy load(const std::filesystem::path& file, const Schema& schema);
Policy parse(const std::string& text, const std::filesystem::path& file, const Schema& schema);
// Reads a Pool::definition again.
std::shared_ptr<const Pool> parse_pool(const std::string& name, const std::string& definition,
                                       const std::filesystem::path& file, const Schema& schema);
// Only `state_dir` and `timezone`, so that a daemon and its ledger can be reached while the policy is broken.
Policy load_site(const std::filesystem::path& file);

}  // namespace ebb::policy
