// The module that becomes the component. In a policy's folder, `policy.js` is three levels up.

// @ts-expect-error It exists only there.
import given from "../../../policy.js";
import { exportsOf } from "./exports.js";

export const { policy, update, selfUpdate, lifetime, autoscale, plain } = exportsOf(given);
