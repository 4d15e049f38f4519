#include "export/arguments.h"

#include "query/value_json.h"
#include "text/json.h"
#include "text/text.h"

char *nsp_argument_name(const struct nsp_value *arguments, size_t index)
{
    const char *name = arguments[index].name;
    return *name ? nsp_text_harmless(name, true) : nsp_format("arg%zu", index + 1);
}

void nsp_output_json_arguments(struct nsp_output *output, const struct nsp_value *arguments,
                               size_t count)
{
    nsp_output_text(output, "{");
    for (size_t i = 0; i < count; i++) {
        NSP_AUTO_FREE char *name = nsp_argument_name(arguments, i);
        if (i)
            nsp_output_text(output, ",");
        nsp_output_json_string(output, name);
        nsp_output_text(output, ":");
        nsp_output_json_value(output, &arguments[i]);
    }
    nsp_output_text(output, "}");
}
