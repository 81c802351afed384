// The one error type that programs branch on.

/** @typedef {{code: string, details: Record<string, any>}} Cause An error in a form that can be stored. */

export class ShineError extends Error {
  /**
   * @param {string} code a server's error code, or one of the SDK's own
   * @param {{status?: number, details?: Record<string, any>, message?: string, cause?: unknown}} [more]
   */
  constructor(code, { status = 0, details = {}, message, cause } = {}) {
    super(message ? `${code}: ${message}` : code, cause ? { cause } : undefined);
    this.name = 'ShineError';
    this.code = code;
    /** The status of a server's refusal, or 0. */
    this.status = status;
    this.details = details;
  }
}

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof ShineError ? error.code : undefined);

/** @param {unknown} error @returns {ShineError} */
export const asShineError = (error) =>
  error instanceof ShineError ? error : new ShineError('UNEXPECTED', { message: String(error), cause: error });

/** @param {unknown} error @returns {Cause} */
export function causeOf(error) {
  const { code, details } = asShineError(error);
  return { code, details };
}
