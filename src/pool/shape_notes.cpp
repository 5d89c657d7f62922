#include "ebb/pool/shape_notes.hpp"

#include "ebb/store/history.hpp"

namespace ebb::pool {
namespace {

constexpr Duration between_saves = 10s;

}  // namespace

void ShapeNotes::recall(plan::Fleet& fleet, Moment now) {
  for (const auto& shape : fleet.policy().shapes) {
    if (!shape.scale_down.wait_weight || fleet.forecasts().contains(shape.name)) continue;
    if (const auto text = store_.setting(store::shape_setting(pool_, shape.name, "forecast")))
      fleet.restore(shape.name, plan::Forecast::load(*text, now));
  }
}

void ShapeNotes::update(const plan::Fleet& fleet, Moment now) {
  // A failing store would queue up every version.
  if (!store_.problem().empty()) return;
  if (now.instant >= saved_at_ + between_saves) save(fleet, now);
  for (const auto& shape : fleet.policy().shapes) {
    // Where a shape's nodes differ, the first stands for all.
    const auto& kinds = fleet.observation().kinds;
    const auto kind = shape.nodes.empty() ? kinds.end() : std::ranges::find(kinds, shape.name, &Kind::shape);
    if (kind != kinds.end() && std::exchange(sizes_[shape.name], kind->size) != kind->size)
      store_.set_setting(store::shape_setting(pool_, shape.name, "size"), store::size_text(kind->size));
  }
}

void ShapeNotes::save(const plan::Fleet& fleet, Moment now) {
  for (const auto& [shape, forecast] : fleet.forecasts()) {
    if (forecast.outlook().from > saved_at_)
      store_.set_setting(store::shape_setting(pool_, shape, "forecast"), forecast.save(now));
  }
  saved_at_ = now.instant;
}

}  // namespace ebb::pool
