#pragma once

#include <utility>

#include <boost/asio/io_context.hpp>

namespace ebb::io {

boost::asio::io_context& context();

}  // namespace ebb::io
