/** @import * as sdk from "./reeve.js" */

/** @type {typeof sdk.shrinks} */
export const shrinks = (proposal) => proposal.target < proposal.present || proposal.terminate.length > 0;

/** @type {typeof sdk.grows} */
export const grows = (proposal) => proposal.target > proposal.present || proposal.launch.length > 0;

/** @type {typeof sdk.withoutRemovals} */
export const withoutRemovals = (proposal) => ({
  ...proposal,
  target: Math.max(proposal.target + proposal.terminate.length, proposal.present),
  terminate: [],
});
