// Number formatting. The server encodes −∞ as null.

export const ACTION_ARROWS = ["↑", "↓", "←", "→"];

export const formatCompact = new Intl.NumberFormat("en", { notation: "compact" }).format;
export const formatInteger = new Intl.NumberFormat("en").format;

const replaceHyphens = (text) => text.replaceAll("-", "−");

export function formatNumber(value, digits = 4) {
  if (value === null) return "−∞";
  const magnitude = Math.abs(value);
  if (magnitude && (magnitude < 1e-4 || magnitude >= 1e7))
    return replaceHyphens(value.toExponential(Math.min(digits, 3) - 1));
  const rounded = magnitude >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits));
  return replaceHyphens(String(rounded));
}

/** Format a number that follows an operator: in parentheses if it is negative. */
export const formatOperand = (value) => (value < 0 ? `(${formatNumber(value)})` : formatNumber(value));

export const formatSigned = (value) => (value > 0 ? "+" : "") + formatNumber(value);

/** Format a value in about four characters. One that rounds to zero keeps its sign: +0 or −0. */
export function formatCellValue(value) {
  if (value === null) return "−∞";
  const magnitude = Math.abs(value);
  if (magnitude >= 9999.5) return replaceHyphens(formatCompact(value));
  if (magnitude && magnitude < 0.005) return value < 0 ? "−0" : "+0";
  const text = value.toFixed(!magnitude || magnitude >= 9.95 ? 0 : magnitude >= 0.995 ? 1 : 2);
  return replaceHyphens(text.replace(/^(-?)0\./, "$1."));
}

export const formatCount = (count, noun) =>
  `${count >= 1e7 ? formatCompact(count) : formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Format `count / total` as a percentage that is 0% or 100% only if it is exactly that. */
export function formatPercent(count, total) {
  const percent = (100 * count) / total;
  if (percent > 0 && percent < 100 && Math.abs(percent - 50) > 49.9) return percent < 50 ? "<0.1%" : ">99.9%";
  return `${percent < 1 || percent > 99 ? Number(percent.toFixed(1)) : Math.round(percent)}%`;
}
