#include "profile.hpp"

#include "ebb/policy/reader.hpp"

namespace ebb::ec2 {
namespace {

using Values = std::map<std::string, std::string>;

std::filesystem::path shared_file(const char* variable_name, const char* usual) {
  const std::string path =
      variable(variable_name).empty() ? fmt::format("~/.aws/{}", usual) : variable(variable_name);
  return path.starts_with("~/") ? variable("HOME") + path.substr(1) : path;
}

// Nothing if the file has no section of these names. A line that is indented below a key belongs to that key.
std::optional<Values> read_section(const std::filesystem::path& file, const Names& names) {
  if (std::error_code unreadable; !exists(file, unreadable)) return std::nullopt;
  const std::string text = policy::read_file(file);
  std::optional<Values> values;
  bool is_inside = false;
  std::size_t key_indent = std::string::npos;
  for (const auto whole : split(without_bom(text), '\n')) {
    const std::string_view line = trim(whole);
    const auto indent = whole.find_first_not_of(" \t");
    if (line.empty() || line.starts_with('#') || line.starts_with(';') || indent > key_indent) continue;
    if (line.starts_with('[')) {
      const auto parts = words(line.substr(1, line.find(']') - 1));
      is_inside = contains(names, join(Names(parts.begin(), parts.end()), " "));
      if (is_inside && !values) values.emplace();
      key_indent = std::string::npos;
    } else if (const auto sign = line.find_first_of("=:"); sign != std::string_view::npos) {
      if (is_inside && values) (*values)[lower(trim(line.substr(0, sign)))] = trim(line.substr(sign + 1));
      key_indent = indent;
    }
  }
  return values;
}

}  // namespace

Profile::Profile(std::string name) : name_(std::move(name)) {
  for (const char* each : {"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}) {
    if (name_.empty()) name_ = variable(each);
  }
  if (name_.empty()) name_ = "default";
  const auto config_file = shared_file("AWS_CONFIG_FILE", "config");
  const auto keys = read_section(shared_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"), {name_});
  const auto config =
      read_section(config_file, {"profile " + name_, name_ == "default" ? name_ : "profile " + name_});
  if (!keys && !config && name_ != "default")
    throw Failure("neither {} nor the file of credentials has the profile {}", config_file.string(),
                  excerpt(name_));
  values_ = keys.value_or(Values());
  has_keys_in_credentials_file_ = values_.contains("aws_access_key_id");
  values_.merge(config.value_or(Values()));
}

std::string Profile::setting(const std::string& key) const {
  const std::string value = variable("AWS_" + upper(key));
  return value.empty() ? (*this)[key] : value;
}

io::HttpClient Profile::client_for(const std::string& service, const std::string& region,
                                   std::size_t connections) const {
  std::string url = variable("AWS_ENDPOINT_URL_" + upper(service));
  if (url.empty()) url = setting("endpoint_url");
  if (url.empty())
    url =
        fmt::format("https://{}.{}.amazonaws.com{}", service, region, region.starts_with("cn-") ? ".cn" : "");
  return client_at(url, connections);
}

io::HttpClient Profile::client_at(const std::string& url, std::size_t connections) const {
  io::HttpClient client(io::Url::parse(url), connections);
  if (const std::string bundle = setting("ca_bundle"); !bundle.empty())
    client.set_tls({policy::read_file(bundle)});
  return client;
}

}  // namespace ebb::ec2
