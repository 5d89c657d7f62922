#include "ebb/io/connection.hpp"

#include <thread>

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <poll.h>

#include "connection_state.hpp"

namespace ebb::io {
namespace {

struct Lookup {
  std::vector<tcp::endpoint> endpoints;
  ErrorCode error;
  Signal done;
};

// A lookup cannot be cancelled, and Asio runs them one after another. On a thread each, a slow one delays
// nobody.
void look_up(const std::string& host, const std::string& port, std::shared_ptr<Lookup> lookup) {
  std::thread([host, port, lookup = std::move(lookup)]() mutable {
    asio::io_context own;
    for (const auto& entry :
         tcp::resolver(own).resolve(host, port, tcp::resolver::numeric_service, lookup->error)) {
      lookup->endpoints.push_back(entry.endpoint());
    }
    asio::post(context(), [lookup = std::move(lookup)] { lookup->done.notify(); });
  }).detach();
}

}  // namespace

TlsContext make_tls_context(const Tls& tls) try {
  auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_client);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  context->set_verify_mode(tls.verify ? asio::ssl::verify_peer : asio::ssl::verify_none);
  if (tls.authorities.empty()) {
    context->set_default_verify_paths();
  } else {
    context->add_certificate_authority(asio::buffer(tls.authorities));
  }
  if (!tls.certificate.empty()) {
    context->use_certificate_chain(asio::buffer(tls.certificate));
    context->use_private_key(asio::buffer(tls.key), asio::ssl::context::pem);
  }
  return context;
} catch (const boost::system::system_error& error) {
  throw Failure("a certificate or key cannot be used: {}", error.code().message());
}

Connection::Connection() : state_(std::make_shared<State>()) {}

void Connection::allow(Duration time) {
  state_->allowed = time;
  state_->timer.expires_after(time);
  state_->timer.async_wait([weak = std::weak_ptr(state_)](ErrorCode error) {
    const auto state = weak.lock();
    if (error || !state || state->timer.expiry() > now()) return;
    state->timed_out = true;
    std::ignore = state->socket.close(error);
  });
}

void Connection::disarm() { state_->timer.expires_at(never); }

bool Connection::timed_out() const { return state_->timed_out; }

Task<> Connection::connect(std::string host, std::string port) {
  const auto lookup = std::make_shared<Lookup>();
  ErrorCode error;
  if (const auto address = asio::ip::make_address(host, error); !error) {
    lookup->endpoints.emplace_back(address, std::stoi(port));
  } else {
    look_up(host, port, lookup);
    if (!co_await lookup->done.wait_until(state_->timer.expiry()))
      throw Failure("looking up {} takes too long", host);
    if (lookup->error) throw Failure("cannot look up {}: {}", host, lookup->error.message());
  }
  for (const auto& endpoint : lookup->endpoints) {
    std::ignore = state_->socket.close(error);
    co_await state_->socket.async_connect(endpoint, into(error));
    if (!error || state_->timed_out) break;
  }
  state_->check(error);
  std::ignore = state_->socket.set_option(tcp::no_delay(true), error);
}

Task<> Connection::secure(TlsContext context, std::string server_name) {
  state_->tls_context = std::move(context);
  SSL* const ssl = state_->tls.emplace(state_->socket, *state_->tls_context).native_handle();
  if (!server_name.empty() && X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), server_name.c_str()) != 1) {
    SSL_set1_host(ssl, server_name.c_str());
    SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, server_name.data());
  }
  ErrorCode error;
  co_await state_->tls->async_handshake(asio::ssl::stream_base::client, into(error));
  if (const long verdict = SSL_get_verify_result(ssl); error && verdict != X509_V_OK) {
    throw Failure("its certificate is not trusted: {}", X509_verify_cert_error_string(verdict));
  }
  state_->check(error);
}

Task<> Connection::write(std::string data) {
  ErrorCode error;
  if (state_->tls) {
    co_await asio::async_write(*state_->tls, asio::buffer(data), into(error));
  } else {
    co_await asio::async_write(state_->socket, asio::buffer(data), into(error));
  }
  state_->check(error);
}

Task<std::size_t> Connection::read(std::span<char> buffer) {
  const auto space = asio::buffer(buffer.data(), buffer.size());
  ErrorCode error;
  std::size_t size = 0;
  if (state_->tls) {
    size = co_await state_->tls->async_read_some(space, into(error));
  } else {
    size = co_await state_->socket.async_read_some(space, into(error));
  }
  if (error == asio::error::eof) error.clear();
  state_->check(error);
  co_return size;
}

bool Connection::is_quiet() const {
  pollfd source{state_->socket.native_handle(), POLLIN, 0};
  return state_->socket.is_open() && ::poll(&source, 1, 0) == 0;
}

}  // namespace ebb::io
