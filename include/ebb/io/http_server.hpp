#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace ebb::io {

struct Page {
  unsigned status = 200;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
};

// Answers one GET or HEAD on each connection. It holds only a few connections, and only for a short while.
class HttpServer {
 public:
  using Handler = std::function<Page(std::string_view path)>;

  // Throws Failure.
  HttpServer(const std::string& host, std::uint16_t port, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ebb::io
