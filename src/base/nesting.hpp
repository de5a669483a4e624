#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace chorus {

/// The library reads binary JSON by recursion, so ask this first. It is also false for what cannot be read at
/// all.
inline bool is_shallow(std::string_view bytes, nlohmann::json::input_format_t format) {
    struct Gauge final : nlohmann::json::json_sax_t {
        bool start_object(std::size_t) override { return --room >= 0; }
        bool start_array(std::size_t) override { return --room >= 0; }
        bool end_object() override { return ++room > 0; }
        bool end_array() override { return ++room > 0; }
        bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) override {
            return false;
        }

        bool null() override { return true; }
        bool boolean(bool) override { return true; }
        bool number_integer(number_integer_t) override { return true; }
        bool number_unsigned(number_unsigned_t) override { return true; }
        bool number_float(number_float_t, const string_t&) override { return true; }
        bool string(string_t&) override { return true; }
        bool binary(binary_t&) override { return true; }
        bool key(string_t&) override { return true; }

        int room = 32;
    } gauge;
    return nlohmann::json::sax_parse(bytes, &gauge, format);
}

}  // namespace chorus
