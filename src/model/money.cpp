#include "ebb/model/money.hpp"

#include <cmath>

#include "ebb/model/failure.hpp"
#include "ebb/model/text.hpp"

namespace ebb {

Price parse_price(std::string_view text) {
  const auto number = to_number(trim(text));
  if (!number) throw Failure("'{}' is not a price such as 0.08", excerpt(text, 40));
  if (*number < 0) throw Failure("the price {} is negative", excerpt(text, 40));
  if (*number > 1e9) throw Failure("the price {} is too large", excerpt(text, 40));
  return std::llround(static_cast<long double>(*number) * price_of_one);
}

std::string format_amount(double amount) {
  return fmt::format("{:.{}f}", amount, amount > 0 && amount < 0.995 ? 4 : 2);
}

}  // namespace ebb
