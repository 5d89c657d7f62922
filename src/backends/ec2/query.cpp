#include "query.hpp"

#include <boost/algorithm/hex.hpp>
#include <fmt/chrono.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

namespace ebb::ec2 {
namespace {

constexpr Duration reply_timeout = 30s;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string sha256(std::string_view text) {
  std::string sum(SHA256_DIGEST_LENGTH, 0);
  ::SHA256(bytes_of(text), text.size(), reinterpret_cast<unsigned char*>(sum.data()));
  return boost::algorithm::hex_lower(sum);
}

std::string hmac(std::string_view key, std::string_view text) {
  std::string sum(SHA256_DIGEST_LENGTH, 0);
  ::HMAC(::EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(),
         reinterpret_cast<unsigned char*>(sum.data()), nullptr);
  return sum;
}

void sign(io::Request& request, const io::Url& url, const Signer& signer) {
  const std::string time = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(io::moment().wall));
  request.headers["x-amz-date"] = time;
  if (!signer.credentials.token.empty()) request.headers["x-amz-security-token"] = signer.credentials.token;
  auto headers = request.headers;
  headers["host"] = url.authority();
  Names names;
  std::string header_lines;
  for (const auto& [name, value] : headers) {
    names.push_back(name);
    header_lines += fmt::format("{}:{}\n", name, value);
  }
  const std::string canonical =
      fmt::format("POST\n{}/\n\n{}\n{}\n{}", url.path, header_lines, join(names, ";"), sha256(request.body));
  const Names scope{time.substr(0, 8), signer.region, signer.service, "aws4_request"};
  const std::string key = std::ranges::fold_left(scope, "AWS4" + signer.credentials.secret, hmac);
  const std::string signature =
      hmac(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, join(scope, "/"), sha256(canonical)));
  request.headers["authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", signer.credentials.id,
                  join(scope, "/"), join(names, ";"), boost::algorithm::hex_lower(signature));
}

}  // namespace

void add_list(Query& query, std::string_view name, const Names& values) {
  for (std::size_t i = 0; i < values.size(); ++i) query[fmt::format("{}.{}", name, i + 1)] = values[i];
}

void add_filter(Query& query, std::string_view name, const Names& values) {
  int number = 1;
  while (query.contains(fmt::format("Filter.{}.Name", number))) ++number;
  query[fmt::format("Filter.{}.Name", number)] = name;
  add_list(query, fmt::format("Filter.{}.Value", number), values);
}

std::string time_text(Millis time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time / 1000)); }

Task<std::string> send_query(io::HttpClient client, Query query, std::optional<Signer> signer) {
  Names fields;
  for (const auto& [key, value] : query) fields.push_back(key + "=" + io::url_encode(value));
  io::Request request{"POST",
                      "/",
                      {{"content-type", "application/x-www-form-urlencoded; charset=utf-8"}},
                      join(fields, "&"),
                      reply_timeout};
  if (signer) sign(request, client.url(), *signer);
  io::Response response = co_await client.send(std::move(request));
  if (response.status == 200) co_return std::move(response.body);
  const auto refusal = read_refusal(response.body);
  if (!refusal) throw Failure("{} answers with status {}", client.url().text(), response.status);
  // Any other fault of the server's may have come after the deed.
  if (response.status < 500 || refusal->is_throttling() || refusal->is_lack_of_capacity())
    throw Refusal(*refusal);
  throw Failure("{}", refusal->what());
}

}  // namespace ebb::ec2
