// What a tab keeps across a reload. It is not in the address, which the browser's history would keep for good.

const KEY = "em-pipeline";
const stored = () => JSON.parse(sessionStorage.getItem(KEY)) ?? {};

export const recall = (name, otherwise) => stored()[name] ?? otherwise;
export const remember = (values) => sessionStorage.setItem(KEY, JSON.stringify({ ...stored(), ...values }));

// Another command on the same port may be about other records.
export function beginSitting(sitting) {
  if (recall("sitting") !== sitting) sessionStorage.setItem(KEY, JSON.stringify({ sitting }));
}
