#include "dask.hpp"
#include "ebb/policy/reader.hpp"
#include "port.hpp"
#include "scheduler.hpp"

namespace ebb::dask {
namespace {

struct DaskRecipe : runtime::ProbeRecipe {
  Endpoint endpoint;
  std::optional<std::string> scheduler;
  std::optional<PortAddress> drain_address;
  std::optional<TlsFiles> tls;
  Duration timeout = 10s;

  // Workers may be on another network than ebb, and a scheduler may not know its own address.
  [[nodiscard]] std::vector<PortRoute> port_routes(const std::string& reported) const {
    if (drain_address) return {direct_route(*drain_address, tls)};
    const auto own = PortAddress::parse(reported.empty() ? scheduler.value_or("") : reported);
    std::vector<PortRoute> routes;
    for (const auto& address :
         {scheduler ? PortAddress::parse(*scheduler) : own, {own.tls, endpoint.url.host, own.port}, own}) {
      if (std::ranges::find(routes, address.text(), &PortRoute::label) == routes.end())
        routes.push_back(direct_route(address, tls));
    }
    return routes;
  }

  [[nodiscard]] std::shared_ptr<runtime::Probe> make(
      const runtime::Context& context, std::shared_ptr<const policy::Pool> pool) const override {
    const auto routes = [recipe = *this](const std::string& reported) {
      return recipe.port_routes(reported);
    };
    return dask::make_probe(
        {direct_transport(endpoint), endpoint.url.text(), scheduler, timeout, routes,
         "open that port to this machine, or set probe.drain_address to where it is open"},
        context, std::move(pool));
  }
};

io::Url parse_dashboard_url(const std::string& text) {
  io::Url url = io::Url::parse(text);
  // Dask prints its dashboard's link with this page at the end.
  if (url.path.ends_with("/status")) url.path.erase(url.path.rfind('/'));
  return url;
}

TlsFiles read_tls_files(const policy::Field& field) {
  auto section = field.section();
  TlsFiles files{
      section.require("ca_file").path().value_or(""), section.require("cert_file").path().value_or(""), {}};
  files.key = section["key_file"].path().value_or(files.certificate);
  return files;
}

}  // namespace

std::shared_ptr<policy::ProbeSettings> read_probe(policy::Section& section, const policy::Pool& pool) {
  auto recipe = std::make_shared<DaskRecipe>();
  recipe->endpoint.url = section.require("url").parse(parse_dashboard_url).value_or(io::Url{});
  recipe->endpoint.token_file = section["token_file"].path();
  recipe->endpoint.ca_file = section["ca_file"].path();
  recipe->scheduler = section["scheduler"].text();
  recipe->drain_address = section["drain_address"].parse(PortAddress::parse);
  if (section["tls"]) recipe->tls = read_tls_files(section["tls"]);
  recipe->timeout = section["timeout"].duration(100ms).value_or(recipe->timeout);
  recipe->reports_usage = true;
  recipe->sample_address = sample_address;
  recipe->identity = "dask " + recipe->endpoint.url.text();
  for (const auto& shape : pool.shapes) {
    if (shape.nodes.empty()) continue;
    section.field().source().error(shape.line,
                                   shape.name + ": `nodes` names Slurm nodes; a Dask shape gives `cores`");
  }
  return recipe;
}

}  // namespace ebb::dask
