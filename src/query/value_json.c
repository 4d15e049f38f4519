#include "query/value_json.h"

#include <math.h>

#include "text/json.h"

void nsp_output_json_value(struct nsp_output *output, const struct nsp_value *value)
{
    enum nsp_value_kind kind = value->kind;
    if (kind == NSP_VALUE_UNKNOWN || (kind == NSP_VALUE_STRING && !value->bits)) {
        nsp_output_text(output, "null");
    } else if (value->string) {
        nsp_output_json_string(output, value->string);
    } else if (kind == NSP_VALUE_BOOL) {
        nsp_output_text(output, value->bits ? "true" : "false");
    } else if (kind == NSP_VALUE_SIGNED || kind == NSP_VALUE_UNSIGNED) {
        bool negative = kind == NSP_VALUE_SIGNED && (int64_t)value->bits < 0;
        nsp_output_text(output, negative ? "-" : "");
        nsp_output_integer(output, negative ? -value->bits : value->bits);
    } else if (kind == NSP_VALUE_REAL && isfinite(value->real)) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.17g", value->real);
        nsp_output_text(output, digits);
    } else {
        nsp_output_json_string(output, value->text);
    }
}
