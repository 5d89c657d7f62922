#include <array>

#include "client.hpp"
#include "ebb/io/websocket.hpp"

namespace ebb::kube {
namespace {

// Each message begins with its channel, and each channel with two bytes that give the port.
class ForwardedPort : public io::Stream {
 public:
  explicit ForwardedPort(io::WebSocket socket) : socket_(std::move(socket)) {}

  void allow(Duration time) override { socket_.allow(time); }
  Task<> write(std::string data) override { return socket_.send(data_channel + data); }

  Task<std::size_t> read(std::span<char> buffer) override {
    while (unread_.empty()) {
      const auto message = co_await socket_.receive();
      if (!message) co_return 0;
      if (!message->empty()) take(message->front(), std::string_view(*message).substr(1));
    }
    const std::size_t size = unread_.copy(buffer.data(), buffer.size());
    unread_.erase(0, size);
    co_return size;
  }

 private:
  static constexpr char data_channel = 0;

  void take(char channel, std::string_view payload) {
    if (!std::exchange(has_begun_.at(channel == data_channel ? 0 : 1), true))
      payload.remove_prefix(std::min<std::size_t>(2, payload.size()));
    if (channel == data_channel)
      unread_ = payload;
    else if (!payload.empty())
      throw Failure("{}", excerpt(payload));
  }

  io::WebSocket socket_;
  std::array<bool, 2> has_begun_{};
  std::string unread_;
};

}  // namespace

Task<std::shared_ptr<io::Stream>> Client::forward(std::string pod_path, std::string port, Duration timeout) {
  io::Request request{.target = fmt::format("{}/portforward?ports={}", pod_path, io::url_encode(port)),
                      .headers = {{"Sec-WebSocket-Protocol", "v4.channel.k8s.io"}},
                      .timeout = timeout};
  co_await authorise(&request);
  io::WebSocket socket = co_await io::WebSocket::open(api_->url(), tls_, std::move(request));
  co_return std::make_shared<ForwardedPort>(std::move(socket));
}

}  // namespace ebb::kube
