#include "ebb/policy/reader.hpp"
#include "ebb/probes/dask.hpp"
#include "scheduler.hpp"

namespace ebb::probes {
namespace {

struct DaskRecipe : pool::ProbeRecipe {
  dask::Endpoint endpoint;
  std::optional<std::string> scheduler;
  Duration timeout = 10s;

  [[nodiscard]] std::shared_ptr<pool::Probe> make(const pool::Context& context,
                                                  std::shared_ptr<const policy::Pool> pool) const override {
    return dask::make_probe({dask::direct_transport(endpoint), endpoint.url.text(), scheduler, timeout},
                            context, std::move(pool));
  }
};

io::Url parse_dashboard_url(const std::string& text) {
  io::Url url = io::Url::parse(text);
  // Dask prints its dashboard's link with this page at the end.
  if (url.path.ends_with("/status")) url.path.erase(url.path.rfind('/'));
  return url;
}

}  // namespace

std::shared_ptr<policy::ProbeSettings> read_dask_probe(policy::Section& section, const policy::Pool& pool) {
  auto recipe = std::make_shared<DaskRecipe>();
  recipe->endpoint.url = section.require("url").parse(parse_dashboard_url).value_or(io::Url{});
  recipe->endpoint.token_file = section["token_file"].path();
  recipe->endpoint.ca_file = section["ca_file"].path();
  recipe->scheduler = section["scheduler"].text();
  recipe->timeout = section["timeout"].duration(100ms).value_or(recipe->timeout);
  recipe->reports_usage = true;
  recipe->identity = "dask " + recipe->endpoint.url.text();
  for (const auto& shape : pool.shapes) {
    if (shape.nodes.empty()) continue;
    section.field().source().error(shape.line,
                                   shape.name + ": `nodes` names Slurm nodes; a Dask shape gives `cores`");
  }
  return recipe;
}

}  // namespace ebb::probes
