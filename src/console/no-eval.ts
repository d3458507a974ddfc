// zod tries `eval` as each schema is made, which the content security policy would report. So this is imported first.
import * as z from "zod";

z.config({ jitless: true });
