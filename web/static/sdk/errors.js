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

// A bucket answers 409 while another upload of the same file is under way.
const TEMPORARY = ['OFFLINE', 'HTTP_409', 'TIME_IN_FUTURE', 'UPLOAD_CUT', 'STALLED', 'DEVICE_FULL', 'CATCHING_UP'];

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof ShineError ? error.code : undefined);

/** Whether the same call may succeed later with nothing changed. @param {unknown} error */
export const isTemporary = (error) =>
  error instanceof ShineError && ([408, 429].includes(error.status) || error.status >= 500 || TEMPORARY.includes(error.code));

/** For a listener's catch: it passes over an event that can never succeed, and throws any other error again. @param {unknown} error */
export function skipIfFinal(error) {
  if (!(error instanceof ShineError) || isTemporary(error) || error.code === 'NO_STORAGE') throw error;
}

/** @param {unknown} error @returns {ShineError} */
export const asShineError = (error) =>
  error instanceof ShineError ? error : new ShineError('UNEXPECTED', { message: String(error), cause: error });

/** @param {unknown} error @returns {Cause} */
export function causeOf(error) {
  const { code, details } = asShineError(error);
  return { code, details };
}
