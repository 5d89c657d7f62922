#include "replies.hpp"

#include <pugixml.hpp>

#include "ebb/cost/calendar.hpp"
#include "ebb/io/json.hpp"

namespace ebb::ec2 {
namespace {

using Node = pugi::xml_node;

class Reply {
 public:
  Reply(std::string_view xml, std::string_view action) {
    const bool is_whole =
        document_.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
    if (!is_whole || !std::string_view(root().name()).starts_with(action))
      throw Failure("the reply to {} is not AWS's", action);
  }

  [[nodiscard]] Node root() const { return document_.document_element(); }

 private:
  pugi::xml_document document_;
};

std::string text_at(Node node, const char* path) { return node.first_element_by_path(path).child_value(); }

std::string required_at(Node node, const char* path) {
  std::string text = text_at(node, path);
  if (text.empty()) throw Failure("AWS's reply lacks {}", path);
  return text;
}

std::int64_t count_at(Node node, const char* path) {
  const auto count = to_integer(required_at(node, path));
  if (!count || *count < 0 || *count > 1'000'000'000) throw Failure("AWS's reply has a bad {}", path);
  return *count;
}

Millis time_in(const std::string& text) {
  static const cost::Calendar utc("UTC");
  return utc.parse(text);
}

// Even an empty one is sent, so a reply without it must not pass for an empty list.
auto items_of(Node node, const char* set) {
  if (!node.child(set)) throw Failure("AWS's reply lacks {}", set);
  return node.child(set).children("item");
}

Instance::State state_named(std::string_view name) {
  if (name == "shutting-down" || name == "terminated") return Instance::State::terminated;
  return name == "stopping" || name == "stopped" ? Instance::State::stopped : Instance::State::alive;
}

void add_instances(Node reservation, std::vector<Instance>& instances) {
  for (const Node node : items_of(reservation, "instancesSet")) {
    Instance& instance = instances.emplace_back();
    instance.id = required_at(node, "instanceId");
    instance.state = state_named(required_at(node, "instanceState/name"));
    instance.why_ended = text_at(node, "stateReason/code");
    instance.type = text_at(node, "instanceType");
    instance.zone = text_at(node, "placement/availabilityZone");
    instance.subnet = text_at(node, "subnetId");
    instance.address =
        text_at(node, node.child("privateIpAddress").empty() ? "ipv6Address" : "privateIpAddress");
    if (text_at(node, "instanceLifecycle") == "spot")
      instance.product = node.child("platformDetails").text().as_string("Linux/UNIX");
    instance.launched_at = time_in(required_at(node, "launchTime"));
    instance.launch_index = count_at(node, "amiLaunchIndex");
    for (const Node tag : node.child("tagSet").children("item"))
      instance.tags[text_at(tag, "key")] = text_at(tag, "value");
  }
}

template <class Item>
Page<Item> read_page(std::string_view xml, std::string_view action, const char* set,
                     void (*add)(Node, std::vector<Item>&)) {
  const Reply reply(xml, action);
  Page<Item> page{{}, text_at(reply.root(), "nextToken")};
  for (const Node node : items_of(reply.root(), set)) add(node, page.items);
  return page;
}

}  // namespace

bool Refusal::is_throttling() const { return code == "RequestLimitExceeded" || contains(code, "Throttl"); }

bool Refusal::is_lack_of_capacity() const {
  static const Names others{"InstanceLimitExceeded",
                            "VcpuLimitExceeded",
                            "MaxSpotInstanceCountExceeded",
                            "SpotMaxPriceTooLow",
                            "UnfulfillableCapacity",
                            "ReservationCapacityExceeded",
                            "Unsupported"};
  return code.starts_with("Insufficient") || contains(others, code);
}

bool Refusal::blames_credentials() const {
  static const Names codes{"AuthFailure", "RequestExpired", "ExpiredToken", "InvalidClientTokenId",
                           "SignatureDoesNotMatch"};
  return contains(codes, code);
}

std::optional<Refusal> read_refusal(std::string_view xml) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
  const Node error = document.find_node([](Node node) { return node.name() == std::string_view("Error"); });
  if (text_at(error, "Code").empty()) return std::nullopt;
  return Refusal(text_at(error, "Code"), text_at(error, "Message"));
}

std::vector<Instance> read_launched(std::string_view xml) {
  std::vector<Instance> instances;
  add_instances(Reply(xml, "RunInstances").root(), instances);
  if (instances.empty()) throw Failure("AWS's reply names no instance");
  return instances;
}

Names read_terminated(std::string_view xml) {
  const auto add = [](Node node, Names& ids) { ids.push_back(required_at(node, "instanceId")); };
  return read_page<std::string>(xml, "TerminateInstances", "instancesSet", add).items;
}

Page<Instance> read_instances(std::string_view xml) {
  return read_page<Instance>(xml, "DescribeInstances", "reservationSet", add_instances);
}

Page<SpotWarning> read_spot_warnings(std::string_view xml) {
  const auto add = [](Node node, std::vector<SpotWarning>& warnings) {
    if (text_at(node, "status/code").starts_with("marked-for-"))
      warnings.push_back({text_at(node, "instanceId"), time_in(required_at(node, "status/updateTime"))});
  };
  return read_page<SpotWarning>(xml, "DescribeSpotInstanceRequests", "spotInstanceRequestSet", add);
}

Page<SpotPrice> read_spot_prices(std::string_view xml) {
  const auto add = [](Node node, std::vector<SpotPrice>& prices) {
    const std::string product = text_at(node, "productDescription");
    prices.push_back({required_at(node, "instanceType"), required_at(node, "availabilityZone"),
                      product.substr(0, product.find(" (Amazon VPC)")),
                      time_in(required_at(node, "timestamp")), parse_price(required_at(node, "spotPrice"))});
  };
  return read_page<SpotPrice>(xml, "DescribeSpotPriceHistory", "spotPriceHistorySet", add);
}

Page<Size> read_sizes(std::string_view xml) {
  const auto add = [](Node node, std::vector<Size>& sizes) {
    std::int64_t gpus = 0;
    for (const Node model : node.first_element_by_path("gpuInfo/gpus").children("item"))
      gpus += count_at(model, "count");
    sizes.push_back({required_at(node, "instanceType"),
                     {count_at(node, "vCpuInfo/defaultVCpus") * one_core,
                      count_at(node, "memoryInfo/sizeInMiB") * mebibyte},
                     static_cast<int>(std::min<std::int64_t>(gpus, 1024))});
  };
  return read_page<Size>(xml, "DescribeInstanceTypes", "instanceTypeSet", add);
}

Credentials read_role(std::string_view xml) {
  const Reply reply(xml, "AssumeRole");
  const Node node =
      reply.root().find_node([](Node each) { return each.name() == std::string_view("Credentials"); });
  return {required_at(node, "AccessKeyId"), required_at(node, "SecretAccessKey"),
          required_at(node, "SessionToken"), time_in(required_at(node, "Expiration"))};
}

Credentials read_json_credentials(std::string_view json) {
  // A parser's complaint would quote the text.
  const io::Json reply = io::Json::accept(json) ? io::parse_json(json, "credentials") : io::Json();
  Credentials credentials{io::text_at(reply, {"AccessKeyId"}), io::text_at(reply, {"SecretAccessKey"}),
                          io::text_at(reply, {reply.contains("Token") ? "Token" : "SessionToken"})};
  if (credentials.id.empty() || credentials.secret.empty())
    throw Failure("it gave no JSON with AccessKeyId and SecretAccessKey");
  if (const std::string time = io::text_at(reply, {"Expiration"}); !time.empty())
    credentials.expires_at = time_in(time);
  return credentials;
}

}  // namespace ebb::ec2
