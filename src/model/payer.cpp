#include "ebb/model/payer.hpp"

namespace ebb {

std::string_view name_of(Payer::Kind kind) {
  if (kind == Payer::Kind::account) return "account";
  return kind == Payer::Kind::user ? "user" : "namespace";
}

std::vector<Payer> Submitter::payers() const {
  std::vector<Payer> all{
      {Payer::Kind::account, account}, {Payer::Kind::user, user}, {Payer::Kind::space, space}};
  std::erase_if(all, [](const Payer& payer) { return payer.name.empty(); });
  return all;
}

}  // namespace ebb
