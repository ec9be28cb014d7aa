// Requests to the service. The token travels in a header, never in an address or a cookie.

const FRESH_MS = 20_000;
const recent = new Map();
let signingIn = null;

function address(path, parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  return `api/${path}?${new URLSearchParams(pairs)}`;
}

function signIn(refused) {
  const dialog = document.getElementById("sign-in");
  signingIn ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    form.reset();
    dialog.querySelector(".error").hidden = !refused;
    dialog.onclose = () => {
      sessionStorage.setItem("token", form.checkValidity() ? form.token.value.trim() : "");
      signingIn = null;
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

export async function request(path, parameters = {}, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(address(path, parameters), { ...options, headers });
  if (response.status === 401) {
    if (token === sessionStorage.getItem("token")) await signIn(Boolean(token));
    return request(path, parameters, options);
  }
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({ error: `${response.status} ${response.statusText}` }));
    throw new Error(refusal.error);
  }
  return response;
}

// Answers are kept briefly, so that going back and forth is instant and new results still show up.
function remembered(read) {
  return (path, parameters = {}) => {
    const key = address(path, parameters);
    if (!recent.has(key)) {
      const answer = request(path, parameters).then(read);
      recent.set(key, answer);
      answer.then(() => setTimeout(() => recent.delete(key), FRESH_MS), () => recent.delete(key));
    }
    return recent.get(key);
  };
}

export const json = remembered((response) => response.json());
export const blob = remembered((response) => response.blob());
