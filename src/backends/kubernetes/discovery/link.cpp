#include "link.hpp"

#include "ebb/io/base64.hpp"
#include "ebb/io/connection.hpp"

namespace ebb::discovery {
namespace {

// By its name as the operator and the charts give it, or else by Dask's default number.
const Json& port_of(const Json& service, const Names& name_parts, int usual) {
  const Json& ports = kube::list_at(service, {"spec", "ports"});
  // Endings come first, as a chart begins each name with that of its release, which may hold any word.
  for (const bool anywhere : {false, true}) {
    for (const auto& part : name_parts) {
      for (const auto& port : ports) {
        const std::string name = kube::text_at(port, {"name"});
        if (anywhere ? contains(name, part) : name.ends_with(part)) return port;
      }
    }
  }
  for (const auto& port : ports) {
    if (kube::at(port, {"port"}) == usual || kube::at(port, {"targetPort"}) == usual) return port;
  }
  return kube::at(service, {"no such port"});
}

std::string number_on_pod(const Json& port, const Json& pod, const char* usual) {
  const Json& target = kube::at(port, {"targetPort"});
  for (const auto& declared : kube::list_at(pod, {"spec", "ports"})) {
    if (kube::at(declared, {"name"}) == target) return kube::at(declared, {"containerPort"}).dump();
  }
  return target.is_number() ? target.dump() : usual;
}

// A sidecar or a readiness gate can take the pod out of its Service, while open connections carry on.
bool may_be_working(const ClusterObjects& objects) {
  if (objects.schedulers.empty()) return false;
  const Json& pod = *objects.schedulers.front();
  return scheduler_is_ready(pod) && !kube::is_terminating(pod);
}

std::string trouble_with(const ClusterObjects& objects) {
  if (objects.schedulers.empty()) return "its Service has no pod";
  const Json& pod = *objects.schedulers.front();
  if (is_ready(pod)) return {};
  std::string state = kube::text_at(pod, {"status", "phase"});
  for (const auto& status : kube::list_at(pod, {"status", "containerStatuses"})) {
    if (auto reason = kube::text_at(status, {"state", "waiting", "reason"}); !reason.empty())
      state = std::move(reason);
  }
  return fmt::format("its pod {} is not ready ({})", kube::name_of(pod), state);
}

}  // namespace

void Link::update(const ClusterObjects& objects) {
  exists_ = objects.service != nullptr;
  pod_.clear();
  if (!exists_) return;
  const std::string gateway = kube::label(*objects.service, gateway_label);
  secret_ = gateway.empty() ? "" : "dask-credentials-" + gateway;
  const Json http = port_of(*objects.service, {"dashboard", "webui", "http"}, 8787);
  const Json comm = port_of(*objects.service, {"comm", "scheduler"}, 8786);
  http_port_ = http.is_null() ? "" : kube::at(http, {"port"}).dump();
  comm_port_ = comm.is_null() ? "8786" : kube::at(comm, {"port"}).dump();
  const bool inside = client_->access().in_cluster();
  may_be_working_ = may_be_working(objects);
  trouble_ = inside && may_be_working_ ? "" : trouble_with(objects);
  if (!trouble_.empty()) return;
  const Json& pod = *objects.schedulers.front();
  pod_ = kube::name_of(pod);
  pod_address_ = kube::text_at(pod, {"status", "podIP"});
  comm_port_on_pod_ = number_on_pod(comm, pod, "8786");
  if (!inside) return;
  const io::Url url{false, pod_address_, number_on_pod(http, pod, "8787"), ""};
  if (!direct_ || direct_->url().text() != url.text()) direct_.emplace(url);
}

std::string Link::scheduler_address() const {
  return fmt::format("{}://{}.{}.svc:{}", secret_.empty() ? "tcp" : "tls", service_, space_, comm_port_);
}

Task<io::Response> Link::send(std::shared_ptr<Link> self, io::Request request) {
  self->scope_->require_current();
  if (!self->exists_) throw Failure("its Service is gone");
  if (self->http_port_.empty())
    throw Failure("its Service has no port for the dashboard, named http-dashboard or numbered 8787");
  if (!self->trouble_.empty() && self->may_be_working_)
    throw Failure("{}, though the scheduler in it may be at work", self->trouble_);
  if (!self->trouble_.empty()) throw Silence("{}", self->trouble_);
  if (self->direct_) co_return co_await self->direct_->send(std::move(request));
  co_return co_await self->relay(std::move(request));
}

Task<std::shared_ptr<io::Stream>> Link::dial(std::shared_ptr<Link> self, Duration timeout) {
  if (self->secret_.empty()) co_return co_await self->connect(timeout);
  const Json secret = co_await self->client_->get(secrets.path(self->space_, self->secret_));
  const std::string certificate = io::from_base64(kube::text_at(secret, {"data", "dask.crt"}));
  if (certificate.empty()) throw Failure("its Secret holds no certificate");
  io::Tls tls{certificate, certificate, io::from_base64(kube::text_at(secret, {"data", "dask.pem"}))};
  auto stream = co_await self->connect(timeout);
  stream->allow(timeout);
  co_return co_await io::secure_stream(std::move(stream), std::move(tls));
}

Task<std::shared_ptr<io::Stream>> Link::connect(Duration timeout) {
  if (pod_.empty()) throw Failure("its pod is not ready");
  if (!direct_)
    co_return co_await client_->forward(kube::pods.path(space_, pod_), comm_port_on_pod_, timeout);
  const auto connection = std::make_shared<io::Connection>();
  connection->allow(timeout);
  co_await connection->connect(pod_address_, comm_port_on_pod_);
  co_return connection;
}

std::string Link::advice_on_port() const {
  return client_->access().in_cluster()
             ? "let ebb's pod reach that port of the scheduler's pod"
             : "let ebb's account get and create pods/portforward in namespace " + space_;
}

Task<io::Response> Link::relay(io::Request request) {
  request.target =
      fmt::format("{}:{}/proxy{}", kube::services.path(space_, service_), http_port_, request.target);
  std::string silence;
  try {
    io::Response response = co_await client_->relay(std::move(request));
    if (response.status < 502 || response.status > 504) co_return response;
    silence = kube::Refusal(response).what();
  } catch (const Silence& no_answer) {
    silence = no_answer.what();
  }
  co_await client_->get("/version");  // throws if it is the API server that is silent
  throw Silence("{}", silence);
}

}  // namespace ebb::discovery
