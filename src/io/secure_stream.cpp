#include <array>

#include <boost/asio/ssl/context.hpp>
#include <openssl/err.h>

#include "ebb/io/connection.hpp"
#include "ebb/model/failure.hpp"

namespace ebb::io {
namespace {

class SecureStream : public Stream {
 public:
  SecureStream(std::shared_ptr<Stream> inner, const TlsContext& context)
      : inner_(std::move(inner)), session_(SSL_new(context->native_handle()), SSL_free) {
    SSL_set_bio(session_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  }

  Task<> connect() { co_await complete(SSL_connect); }
  void allow(Duration time) override { inner_->allow(time); }

  Task<> write(std::string data) override {
    const Step step = [&](SSL* session) {
      return SSL_write(session, data.data(), static_cast<int>(data.size()));
    };
    co_await complete(step);
  }

  Task<std::size_t> read(std::span<char> buffer) override {
    const Step step = [&](SSL* session) {
      return SSL_read(session, buffer.data(), static_cast<int>(buffer.size()));
    };
    co_return co_await complete(step);
  }

 private:
  using Step = std::function<int(SSL*)>;

  // Carries bytes both ways until the step has what it needs.
  Task<std::size_t> complete(Step step) {
    for (std::array<char, 16384> block{};;) {
      ERR_clear_error();
      const int result = step(session_.get());
      const int error = SSL_get_error(session_.get(), result);
      if (error == SSL_ERROR_ZERO_RETURN) co_return 0;
      if (result <= 0 && error != SSL_ERROR_WANT_READ) {
        const char* reason = ERR_reason_error_string(ERR_get_error());
        throw Failure("TLS fails: {}", reason != nullptr ? reason : "no reason given");
      }
      std::string outgoing(BIO_ctrl_pending(SSL_get_wbio(session_.get())), '\0');
      if (BIO_read(SSL_get_wbio(session_.get()), outgoing.data(), static_cast<int>(outgoing.size())) > 0)
        co_await inner_->write(std::move(outgoing));
      if (result > 0) co_return result;
      const std::size_t size = co_await inner_->read(block);
      if (size == 0) throw Failure("the connection was closed");
      BIO_write(SSL_get_rbio(session_.get()), block.data(), static_cast<int>(size));
    }
  }

  std::shared_ptr<Stream> inner_;
  std::unique_ptr<SSL, void (*)(SSL*)> session_;
};

}  // namespace

Task<std::shared_ptr<Stream>> secure_stream(std::shared_ptr<Stream> stream, Tls tls) {
  const auto secure = std::make_shared<SecureStream>(std::move(stream), make_tls_context(tls));
  co_await secure->connect();
  co_return secure;
}

}  // namespace ebb::io
