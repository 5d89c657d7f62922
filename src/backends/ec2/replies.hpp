#pragma once

#include <map>
#include <optional>

#include "ebb/model/failure.hpp"
#include "ebb/model/money.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/model/text.hpp"

// What AWS answers. Each reader throws Failure for a reply that is not whole, or not to its request.
namespace ebb::ec2 {

using Tags = std::map<std::string, std::string>;

// A request that AWS has certainly not carried out.
class Refusal : public Failure {
 public:
  Refusal(std::string its_code, std::string_view message)
      : Failure("{}: {}", excerpt(its_code), excerpt(message, 300)), code(std::move(its_code)) {}

  [[nodiscard]] bool is_throttling() const;
  [[nodiscard]] bool is_lack_of_capacity() const;
  [[nodiscard]] bool blames_credentials() const;

  std::string code;
};

struct Credentials {
  std::string id;
  std::string secret;
  std::string token{};
  std::optional<Millis> expires_at{};
};

struct Instance {
  enum class State : std::uint8_t { alive, stopped, terminated };

  std::string id;
  State state = State::alive;
  std::string why_ended;
  std::string type;
  std::string zone;
  std::string subnet;
  std::string address;
  std::string product;  // what spot prices call its system; empty unless it is a spot instance
  Millis launched_at = 0;
  std::int64_t launch_index = 0;
  Tags tags;
};

struct SpotWarning {
  std::string instance;
  Millis given_at;
};

struct SpotPrice {
  std::string type;
  std::string zone;
  std::string product;
  Millis from;
  Price price;
};

struct Size {
  std::string type;
  Resources resources;
  int gpus = 0;
};

template <class Item>
struct Page {
  std::vector<Item> items;
  std::string next_token;
};

// Nothing if the reply is no error of AWS's, as that of a proxy on the way.
std::optional<Refusal> read_refusal(std::string_view xml);
std::vector<Instance> read_launched(std::string_view xml);
Names read_terminated(std::string_view xml);
Page<Instance> read_instances(std::string_view xml);
Page<SpotWarning> read_spot_warnings(std::string_view xml);
Page<SpotPrice> read_spot_prices(std::string_view xml);
Page<Size> read_sizes(std::string_view xml);
// Of either way to assume a role.
Credentials read_role(std::string_view xml);
// From a process, a container's agent or an instance's metadata.
Credentials read_json_credentials(std::string_view json);

}  // namespace ebb::ec2
