#include "ebb/io/url.hpp"

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "ebb/model/failure.hpp"
#include "ebb/model/text.hpp"

namespace ebb::io {

Url Url::parse(std::string_view text) {
  const auto parsed = boost::urls::parse_uri(trim(text));
  const bool tls = parsed && parsed->scheme_id() == boost::urls::scheme::https;
  if (!parsed || (!tls && parsed->scheme_id() != boost::urls::scheme::http) ||
      parsed->encoded_host().empty()) {
    throw Failure("expected a URL that starts with http:// or https://");
  }
  if (parsed->has_userinfo() || parsed->has_query()) {
    throw Failure("the URL may hold neither credentials nor a query; a token goes into a file");
  }
  if (parsed->has_port() && parsed->port_number() == 0)
    throw Failure("the URL's port is not from 1 to 65535");
  Url url{tls, parsed->host_address(), tls ? "443" : "80", std::string(parsed->encoded_path())};
  if (parsed->has_port()) url.port = std::to_string(parsed->port_number());
  url.path.erase(url.path.find_last_not_of('/') + 1);
  return url;
}

std::string Url::authority() const {
  const std::string name = contains(host, ":") ? "[" + host + "]" : host;
  return port == (tls ? "443" : "80") ? name : name + ":" + port;
}

std::string Url::text() const { return fmt::format("{}://{}{}", tls ? "https" : "http", authority(), path); }

std::string url_encode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace ebb::io
