#include "ebb/cost/price_list.hpp"

#include <cmath>
#include <map>
#include <ranges>

#include <nlohmann/json.hpp>

#include "cost/csv.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"

namespace ebb::cost {
namespace {

struct Machine {
  std::size_t line;
  std::string name;
  std::string cores;
  std::string memory;
  std::string gpus;
  std::string price;
};

struct Catalogue {
  std::vector<Machine> machines;
  char separator = ',';
};

// AWS lists each machine under many terms. These are for plain Linux on demand.
struct Term {
  const char* column;
  const char* attribute;
  std::string_view usual;
};
constexpr std::array usual_terms{Term{"termtype", "", "ondemand"},
                                 Term{"operatingsystem", "operatingSystem", "linux"},
                                 Term{"tenancy", "tenancy", "shared"},
                                 Term{"preinstalledsw", "preInstalledSw", "na"},
                                 Term{"capacitystatus", "capacitystatus", "used"},
                                 Term{"marketoption", "marketoption", "ondemand"}};

// Of "2 vCPUs" or "$0.096 hourly".
std::string number_in(const std::string& cell) {
  const std::string bare = bare_number(cell);
  const auto last_digit = bare.find_last_of("0123456789");
  return last_digit == std::string::npos ? bare : bare.substr(0, bare.find(' ', last_digit));
}

Catalogue read_csv_list(std::string_view text, const std::string& name) {
  const Names names{"name", "shape", "instancetype", "machinetype", "armskuname", "instance"};
  const Names cores{"cores", "vcpus", "vcpu", "cpus", "guestcpus", "numberofcores"};
  const Names prices{"price",       "priceperhour", "priceperunit", "ondemand", "linuxondemandcost",
                     "hourlyprice", "retailprice",  "linuxprice"};
  Csv csv(text, name, {names, cores, prices});
  const auto name_column = csv.column({"apiname"}).or_else([&] { return csv.column(names); });
  const auto mebibytes = csv.column({"memorymb", "memoryinmb", "memorymib"});
  const auto memory =
      mebibytes ? mebibytes : csv.column({"memory", "memorygb", "memorygib", "instancememory", "ram"});
  const std::array columns{csv.column(cores), csv.column({"gpus", "gpu"}), csv.column(prices)};
  std::vector<std::pair<std::size_t, std::string_view>> terms;
  for (const auto& term : usual_terms) {
    if (const auto column = csv.column({term.column})) terms.emplace_back(*column, term.usual);
  }
  Catalogue catalogue{{}, csv.separator()};
  while (csv.next()) {
    const auto is_usual = [&](const auto& term) { return lower(csv.cell(term.first)) == term.second; };
    if (!std::ranges::all_of(terms, is_usual)) continue;
    catalogue.machines.push_back(
        {csv.line(), csv.cell(name_column), number_in(csv.cell(columns[0])),
         bare_number(csv.cell(memory)) + (mebibytes && !csv.cell(memory).empty() ? " MiB" : ""),
         number_in(csv.cell(columns[1])), number_in(csv.cell(columns[2]))});
  }
  return catalogue;
}

Catalogue read_aws_products(std::string_view text, const std::string& name) try {
  const auto reply = nlohmann::json::parse(text);
  Catalogue catalogue;
  for (const auto& line : reply.at("PriceList")) {
    const auto product = line.is_string() ? nlohmann::json::parse(line.get<std::string>()) : line;
    const auto& facts = product.at("product").at("attributes");
    const auto is_usual = [&](const Term& term) {
      return lower(facts.value(term.attribute, std::string(term.usual))) == term.usual;
    };
    if (!std::ranges::all_of(usual_terms, is_usual) || !product.at("terms").contains("OnDemand")) continue;
    for (const auto& price :
         product["terms"]["OnDemand"].front().at("priceDimensions").front().at("pricePerUnit"))
      catalogue.machines.push_back({1, facts.value("instanceType", ""), facts.value("vcpu", ""),
                                    facts.value("memory", ""), facts.value("gpu", ""), price});
  }
  return catalogue;
} catch (const nlohmann::json::exception& error) {
  throw Failure("{}:1: it is not what `aws pricing get-products` prints: {}", name, excerpt(error.what()));
}

policy::Shape shape_of(const Machine& machine, char mark) {
  const auto number = [&](const std::string& text) { return per_hour(price_in(text, mark)); };
  policy::Shape shape;
  if (machine.name.empty()) throw Failure("the machine has no name");
  shape.name = machine.name;
  shape.price = price_in(machine.price, mark);
  shape.size.millicores = std::llround(number(machine.cores) * one_core);
  if (!machine.gpus.empty() && std::isdigit(static_cast<unsigned char>(machine.gpus[0])) != 0)
    shape.gpus = static_cast<int>(std::min(number(machine.gpus), 1024.0));
  if (machine.memory.empty()) return shape;
  // A plain number is in GiB.
  const auto unit = std::min(machine.memory.find_first_not_of("0123456789.,"), machine.memory.size());
  const std::string_view suffix = trim(std::string_view(machine.memory).substr(unit));
  shape.size.memory = parse_size(
      fmt::format("{:f}{}", number(machine.memory.substr(0, unit)), suffix.empty() ? "GiB" : suffix));
  return shape;
}

}  // namespace

std::vector<policy::Shape> read_price_list(std::string_view text, const std::string& name) {
  if (text.size() > max_price_list_bytes) throw Failure("{}:1: it is larger than 1GiB", name);
  text = without_bom(text);
  if (text.contains('\0')) throw Failure("{}:1: it is not UTF-8 text; save it as CSV UTF-8", name);
  Catalogue catalogue =
      trim(text).starts_with('{') ? read_aws_products(text, name) : read_csv_list(text, name);
  // A sum, a disk, or a machine that the region lacks.
  std::erase_if(catalogue.machines, [](const Machine& machine) {
    return machine.cores.empty() || lower(machine.name).starts_with("total") ||
           contains(Names{"unavailable", "n/a", "na", "-"}, lower(machine.price));
  });
  Names prices;
  for (const auto& machine : catalogue.machines) prices.push_back(machine.price);
  const char mark = decimal_mark_among(prices, catalogue.separator);
  std::map<std::string, policy::Shape> shapes;
  for (const auto& machine : catalogue.machines) {
    try {
      const policy::Shape shape = shape_of(machine, mark);
      if (shape.price == 0 || shape.size.millicores == 0) continue;
      if (shapes.try_emplace(shape.name, shape).first->second.price != shape.price)
        throw Failure("{} has a second price; keep the rows of one region", excerpt(shape.name));
    } catch (const Failure& failure) {
      throw Failure("{}:{}: {}", name, machine.line, failure.what());
    }
  }
  if (shapes.empty()) throw Failure("{}:1: it holds no machine with a price", name);
  return {std::from_range, shapes | std::views::values};
}

}  // namespace ebb::cost
