#pragma once

#include <string>
#include <string_view>

namespace ebb::io {

// The base of a server's routes.
struct Url {
  bool tls = false;
  std::string host;
  std::string port;
  std::string path;  // encoded, with no slash at its end

  // Throws Failure, whose message does not repeat the text, as that may hold a password.
  static Url parse(std::string_view text);
  [[nodiscard]] std::string authority() const;
  [[nodiscard]] std::string text() const;
};

// Text made safe for one path segment or query value.
std::string url_encode(std::string_view text);

}  // namespace ebb::io
