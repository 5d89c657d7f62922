#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "ebb/io/async.hpp"
#include "ebb/io/url.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::io {

// Certificates and keys are PEM text.
struct Tls {
  std::string authorities{};  // empty trusts the system's
  std::string certificate{};
  std::string key{};
  std::string server_name{};  // if it is not the URL's host
  bool verify = true;

  bool operator==(const Tls&) const = default;
};

struct Request {
  std::string method = "GET";
  std::string target{};  // below the client's URL
  std::map<std::string, std::string> headers{};
  std::string body{};
  Duration timeout = 10s;
  std::size_t body_limit = std::size_t{32} << 20;
  // If set, gets the body of a 200 reply as it arrives, and `timeout` limits each silence, not the whole.
  std::function<void(std::string_view)> on_data{};
};

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  // names in lower case
  std::string body;
  Duration waited{};  // from the request's last byte to the reply's first
};

// Talks to one server over a few connections that it keeps alive.
class HttpClient {
 public:
  explicit HttpClient(Url url, std::size_t connections = 4);

  // Applies to the connections opened from now on.
  void set_tls(const Tls& tls);
  // Throws Failure unless a whole reply arrives. Only a GET is ever sent twice.
  [[nodiscard]] Task<Response> send(Request request) const;
  [[nodiscard]] const Url& url() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

Task<bool> accepts_connections(std::string host, std::string port, Duration timeout);

}  // namespace ebb::io
