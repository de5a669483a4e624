/// nlohmann::json parses binary formats recursively, so deeply nested input would overflow the stack. Call
/// `is_shallow` first. It is also false for input that cannot be parsed at all.
#pragma once

#include <nlohmann/json.hpp>

#include <istream>
#include <string_view>

namespace chorus {

inline bool is_shallow(std::string_view bytes, nlohmann::json::input_format_t format) {
    struct Gauge final : nlohmann::json::json_sax_t, std::streambuf {
        Gauge(std::string_view all, bool cbor) : is_cbor(cbor) {
            char* const first = const_cast<char*>(all.data());  // nothing is ever put back
            setg(first, first, first + all.size());
        }

        /// CBOR's indefinite-length strings nest without any SAX callback. Chorus writes none.
        bool may_go_on() {
            const int next = sgetc();
            const bool opens_string = is_cbor && (next == 0x5F || next == 0x7F);
            return room >= 0 && !opens_string;
        }

        bool enter(std::size_t count) {
            --room;
            return count != SIZE_MAX && may_go_on();
        }

        bool leave() {
            ++room;
            return may_go_on();
        }

        bool start_object(std::size_t count) override { return enter(count); }
        bool start_array(std::size_t count) override { return enter(count); }
        bool end_object() override { return leave(); }
        bool end_array() override { return leave(); }
        bool null() override { return may_go_on(); }
        bool boolean(bool) override { return may_go_on(); }
        bool number_integer(number_integer_t) override { return may_go_on(); }
        bool number_unsigned(number_unsigned_t) override { return may_go_on(); }
        bool number_float(number_float_t, const string_t&) override { return may_go_on(); }
        bool string(string_t&) override { return may_go_on(); }
        bool binary(binary_t&) override { return may_go_on(); }
        bool key(string_t&) override { return may_go_on(); }
        bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) override {
            return false;
        }

        bool is_cbor;
        int room = 32;
    } gauge(bytes, format == nlohmann::json::input_format_t::cbor);
    std::istream stream(&gauge);
    return gauge.may_go_on() && nlohmann::json::sax_parse(stream, &gauge, format);
}

}  // namespace chorus
