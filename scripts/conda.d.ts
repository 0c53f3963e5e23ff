export function condaProgram(environment: string, program: string): string;
