import { measureShape, SHAPES, type ShapeName } from "../../test/support/shapes.js";
import { serve } from "../hosts/serve.js";

const methods = { names: async () => Object.keys(SHAPES) as ShapeName[], measureShape };
export type ShapesJob = typeof methods;
serve(methods);
